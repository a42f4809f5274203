import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.channel.DefaultChannelFactory;
import org.apache.flume.channel.file.FileChannel;
import org.apache.flume.conf.Configurables;
import org.apache.flume.event.EventBuilder;

/** Works Flume's own file channel step by step: one command on each line of input, and one line in reply. */
public final class FlumeChannel {
  private FileChannel channel;
  /** A transaction belongs to its thread. */
  private final Map<String, ExecutorService> transactions = new HashMap<>();

  public static void main(String[] args) throws Exception {
    FlumeChannel flume = new FlumeChannel();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      System.out.println("reply " + flume.obey(line.split(" ")));
    }
    Runtime.getRuntime().halt(0);
  }

  private Object obey(String[] words) throws Exception {
    switch (words[0]) {
      case "open":
        return open(words);
      case "put":
        return within(words[1], () -> put(Integer.parseInt(words[2]), Integer.parseInt(words[3])));
      case "take":
        return within(words[1], () -> take(Integer.parseInt(words[2])));
      case "commit":
      case "rollback":
        within(words[1], () -> end(words[0].equals("commit")));
        transactions.remove(words[1]).shutdown();
        return "";
      case "checkpoint":
        Field log = FileChannel.class.getDeclaredField("log");
        Method write = log.getType().getDeclaredMethod("writeCheckpoint", Boolean.class);
        log.setAccessible(true);
        write.setAccessible(true);
        return write.invoke(log.get(channel), true);
      case "stop":
        channel.stop();
        return "";
      default:
        throw new IllegalArgumentException(words[0]);
    }
  }

  private boolean open(String[] properties) {
    Context context = new Context();
    for (int at = 1; at < properties.length; at++) {
      String[] pair = properties[at].split("=", 2);
      context.put(pair[0], pair[1]);
    }
    channel = (FileChannel) new DefaultChannelFactory().create("c1", context.getString("type"));
    channel.setName("c1");
    Configurables.configure(channel, context);
    channel.start();
    return channel.isOpen();
  }

  private Object within(String name, Callable<Object> work) throws Exception {
    if (!transactions.containsKey(name)) {
      transactions.put(name, Executors.newSingleThreadExecutor());
      transactions.get(name).submit(() -> channel.getTransaction().begin()).get();
    }
    return transactions.get(name).submit(work).get();
  }

  /** As `body` and `headers` in flume.rs. */
  private String put(int from, int to) {
    for (int number = from; number < to; number++) {
      String body = number + " " + "x".repeat(number < 100_000 ? number % 50 * 20 : 0);
      Map<String, String> headers = number % 5 == 0 ? Map.of() : Map.of("file", "é" + number / 7, "empty", "");
      channel.put(EventBuilder.withBody(body, UTF_8, headers));
    }
    return "";
  }

  private String take(int most) {
    StringJoiner numbers = new StringJoiner(" ");
    Event event;
    for (int count = 0; count < most && (event = channel.take()) != null; count++) {
      numbers.add(new String(event.getBody(), UTF_8).split(" ")[0]);
    }
    return numbers.toString();
  }

  private String end(boolean commit) {
    if (commit) {
      channel.getTransaction().commit();
    } else {
      channel.getTransaction().rollback();
    }
    channel.getTransaction().close();
    return "";
  }
}
