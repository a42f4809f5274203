import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.avro.Schema;
import org.apache.avro.file.CodecFactory;
import org.apache.avro.file.DataFileWriter;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.DecoderFactory;

/** Writes into a folder a file of every type for each codec that Flume has, and a long one named "long". */
public final class WriteAvro {
    private static final String EVERY_TYPE = """
        {"type": "record", "name": "Order", "namespace": "shop", "doc": "Für alle", "aliases": ["Sale"], "fields": [
          {"name": "id", "type": "long", "default": 0},
          {"name": "day", "type": {"type": "int", "logicalType": "date"}},
          {"name": "state", "type": {"type": "enum", "name": "other.State", "symbols": ["NEW", "PAID"]}},
          {"name": "key", "type": {"type": "fixed", "name": "Key", "size": 2}},
          {"name": "keys", "type": {"type": "array", "items": "Key"}},
          {"name": "prices", "type": {"type": "map", "values": ["double", "float", "other.State"]}},
          {"name": "fault", "type": {"type": "error", "name": "Fault", "fields": [{"name": "is", "type": "boolean"}]}},
          {"name": "note", "type": ["null", "string", "bytes", "Order"]}]}""";
    private static final String ORDER = """
        {"id": %d, "day": 7, "state": "PAID", "key": "ab", "keys": ["cd", "ef"], "prices": {"tea": {"double": 1.5}},
         "fault": {"is": true}, "note": {"string": "no hurry"}}""";
    private static final String ONE_TEXT = """
        {"type": "record", "name": "Line", "fields": [{"name": "text", "type": "string"}]}""";

    private WriteAvro() {}

    public static void main(String[] args) throws IOException {
        for (String codec : List.of("null", "deflate", "snappy", "bzip2", "xz")) {
            write(new File(args[0], codec), CodecFactory.fromString(codec), EVERY_TYPE, 500, ORDER::formatted);
        }
        write(new File(args[0], "long"), CodecFactory.nullCodec(), ONE_TEXT, 20_000, "{\"text\": \"%060d\"}"::formatted);
    }

    private static void write(File file, CodecFactory codec, String schemaText, int count, IntFunction<String> json)
            throws IOException {
        Schema schema = new Schema.Parser().parse(schemaText);
        GenericDatumReader<Object> reader = new GenericDatumReader<>(schema);
        try (DataFileWriter<Object> writer = new DataFileWriter<>(new GenericDatumWriter<>(schema))) {
            writer.setCodec(codec).setSyncInterval(2000).create(schema, file);
            for (int number = 0; number < count; number++) {
                writer.append(reader.read(null, DecoderFactory.get().jsonDecoder(schema, json.apply(number))));
            }
        }
    }
}
