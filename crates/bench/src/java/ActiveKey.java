import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.Properties;
import org.apache.flume.Context;

/** The key that encrypts, in one of flumen's key files. */
record ActiveKey(String name, byte[] secret) {
  /** From the file that an interceptor's `keyFile` names. */
  static ActiveKey read(Context context) {
    Properties keys = new Properties();
    try (InputStream in = Files.newInputStream(Path.of(context.getString("keyFile")))) {
      keys.load(in);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    String name = keys.getProperty("active");
    return new ActiveKey(name, HexFormat.of().parseHex(keys.getProperty("key." + name)));
  }
}
