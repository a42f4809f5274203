import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.*;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.ZooDefs;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.ACL;
import org.apache.zookeeper.data.Id;

/** Kafka's own client, for tests. Takes one command a line, with tabs between words, and answers each in a line. */
public final class KafkaClient {
    private final String servers;
    private final Path exchange;
    private final Admin admin;

    private KafkaClient(String servers, Path exchange) {
        this.servers = servers;
        this.exchange = exchange;
        admin = Admin.create(settings(Map.of()));
    }

    public static void main(String[] args) throws IOException {
        var client = new KafkaClient(args[0], Path.of(args[1]));
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println("ok " + client.run(line.split("\t")));
            } catch (Exception e) {
                System.out.println("failed " + e.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private String run(String[] words) throws Exception {
        String name = words[1];
        Map<String, String> options = new HashMap<>();
        Arrays.stream(words).skip(3).map(word -> word.split("=", 2)).forEach(pair -> options.put(pair[0], pair[1]));
        switch (words[0]) {
            case "create" -> {
                var topic = new NewTopic(name, Integer.parseInt(words[2]), (short) 1).configs(options);
                admin.createTopics(List.of(topic)).all().get();
                awaitLeaders(name, topic.numPartitions());
            }
            case "grow" -> {
                int count = Integer.parseInt(words[2]);
                admin.createPartitions(Map.of(name, NewPartitions.increaseTo(count))).all().get();
                awaitLeaders(name, count);
            }
            case "delete" -> admin.deleteTopics(List.of(name)).all().get();
            case "trim" -> {
                var before = RecordsToDelete.beforeOffset(Long.parseLong(options.get("offset")));
                admin.deleteRecords(Map.of(new TopicPartition(name, Integer.parseInt(words[2])), before)).all().get();
            }
            case "produce" -> produce(name, words[2].equals("abort"), options);
            case "read" -> read(name, words[2]);
            case "ends" -> {
                return join(ends(partitions(name)));
            }
            case "committed" -> {
                var offsets = admin.listConsumerGroupOffsets(words[2]).partitionsToOffsetAndMetadata().get();
                return join(partitions(name).stream().map(offsets::get).map(o -> o == null ? -1 : o.offset()).toList());
            }
            case "commit" -> {
                Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
                options.forEach((partition, offset) -> offsets.put(
                        new TopicPartition(name, Integer.parseInt(partition)),
                        new OffsetAndMetadata(Long.parseLong(offset))));
                admin.alterConsumerGroupOffsets(words[2], offsets).all().get();
            }
            case "members" -> {
                var members = admin.describeConsumerGroups(List.of(name)).all().get().get(name).members();
                return join(members.stream().map(m -> m.assignment().topicPartitions().size()).sorted().toList());
            }
            case "znode" -> createNode(options.get("servers"), name, words[2].getBytes(UTF_8));
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "";
    }

    private static void createNode(String servers, String path, byte[] data) throws Exception {
        var zooKeeper = new ZooKeeper(servers, 30_000, event -> {});
        var everyone = Arrays.asList(new ACL(ZooDefs.Perms.ALL, new Id("world", "anyone")));
        for (int end = 0; (end = (path + "/").indexOf('/', end + 1)) > 0; ) {
            String node = path.substring(0, end);
            if (zooKeeper.exists(node, false) == null) {
                zooKeeper.create(node, data, everyone, CreateMode.PERSISTENT);
            }
        }
        zooKeeper.close();
    }

    private void awaitLeaders(String topic, int count) throws Exception {
        while (true) {
            try {
                if (ends(partitions(topic)).size() == count) return;
            } catch (java.util.concurrent.ExecutionException e) {
                if (!(e.getCause() instanceof RetriableException)) throw e;
            }
            Thread.sleep(20);
        }
    }

    private List<TopicPartition> partitions(String topic) throws Exception {
        var found = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
        return found.stream().map(info -> new TopicPartition(topic, info.partition())).toList();
    }

    private List<Long> ends(List<TopicPartition> partitions) throws Exception {
        var wanted = partitions.stream().collect(Collectors.toMap(partition -> partition, p -> OffsetSpec.latest()));
        var found = admin.listOffsets(wanted).all().get();
        return partitions.stream().map(partition -> found.get(partition).offset()).toList();
    }

    private void produce(String topic, boolean abort, Map<String, String> options) throws Exception {
        boolean transactional = options.containsKey("transactional.id");
        var failure = new AtomicReference<Exception>();
        try (var producer = new KafkaProducer<>(settings(options), new ByteArraySerializer(), new ByteArraySerializer());
                var in = new DataInputStream(new BufferedInputStream(Files.newInputStream(exchange), 1 << 20))) {
            if (transactional) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            while (in.read() == 1) {
                int partition = in.readInt();
                in.readLong();
                long time = in.readLong();
                var record = new ProducerRecord<>(
                        topic, partition < 0 ? null : partition, time < 0 ? null : time, bytes(in), bytes(in));
                for (int left = in.readInt(); left > 0; left--) {
                    record.headers().add(new String(bytes(in), UTF_8), bytes(in));
                }
                producer.send(record, (stored, e) -> failure.compareAndSet(null, e));
            }
            producer.flush();
            if (transactional && abort) producer.abortTransaction();
            else if (transactional) producer.commitTransaction();
        }
        if (failure.get() != null) throw failure.get();
    }

    private void read(String topic, String isolation) throws Exception {
        var settings = settings(Map.of("isolation.level", isolation, "max.poll.records", "10000"));
        settings.put("fetch.max.wait.ms", "20");
        var partitions = partitions(topic);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                var out = new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(exchange), 1 << 20))) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(50))) {
                    out.write(1);
                    out.writeInt(record.partition());
                    out.writeLong(record.offset());
                    out.writeLong(record.timestamp());
                    write(out, record.key());
                    write(out, record.value());
                    Header[] headers = record.headers().toArray();
                    out.writeInt(headers.length);
                    for (Header header : headers) {
                        write(out, header.key().getBytes(UTF_8));
                        write(out, header.value());
                    }
                }
            }
        }
    }

    private Map<String, Object> settings(Map<String, String> options) {
        Map<String, Object> settings = new HashMap<>(options);
        settings.putIfAbsent("bootstrap.servers", servers);
        return settings;
    }

    private static String join(List<?> values) {
        return values.stream().map(String::valueOf).collect(Collectors.joining(" "));
    }

    private static byte[] bytes(DataInputStream in) throws IOException {
        int length = in.readInt();
        return length < 0 ? null : in.readNBytes(length);
    }

    private static void write(DataOutputStream out, byte[] bytes) throws IOException {
        out.writeInt(bytes == null ? -1 : bytes.length);
        if (bytes != null) out.write(bytes);
    }
}
