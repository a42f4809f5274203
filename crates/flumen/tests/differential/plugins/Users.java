package com.example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.io.File;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.interceptor.Interceptor;

/** Interceptors of the kinds that users write. Each is its own builder. */
public abstract class Users implements Interceptor, Interceptor.Builder {
  Context context;

  @Override
  public void configure(Context context) {
    this.context = context;
  }

  @Override
  public Interceptor build() {
    return this;
  }

  @Override
  public void initialize() {}

  @Override
  public void close() {}

  @Override
  public Event intercept(Event event) {
    return null;
  }

  @Override
  public List<Event> intercept(List<Event> events) {
    for (Iterator<Event> each = events.iterator(); each.hasNext(); ) {
      if (intercept(each.next()) == null) {
        each.remove();
      }
    }
    return events;
  }

  static String text(Event event) {
    return new String(event.getBody(), UTF_8);
  }

  /** Drops what is no JSON object. */
  public static class EtlInterceptor extends Users {
    @Override
    public Event intercept(Event event) {
      try {
        return JsonParser.parseString(text(event)).isJsonObject() ? event : null;
      } catch (JsonParseException notJson) {
        return null;
      }
    }
  }

  /** Catches nothing. */
  public static class Stamp extends Users {
    @Override
    public Event intercept(Event event) {
      String time = JsonParser.parseString(text(event)).getAsJsonObject().get("ts").getAsString();
      event.getHeaders().put("timestamp", String.valueOf(Long.parseLong(time)));
      return event;
    }
  }

  /** Reverses each list and adds an event to it, in a list that it uses again. Tells of its life on standard output. */
  public static class Reverse extends Users {
    private final List<Event> reused = new ArrayList<>();

    @Override
    public void initialize() {
      System.out.println("life: initialize " + new TreeMap<>(context.getParameters()) + " " + System.getProperty("site"));
    }

    @Override
    public List<Event> intercept(List<Event> events) {
      reused.clear();
      reused.addAll(events);
      Collections.reverse(reused);
      Event added = EventBuilder.withBody("{ts: " + events.size() + "}", UTF_8);
      added.getHeaders().put("\u5e02", "\u57ce");
      reused.add(added);
      return reused;
    }

    @Override
    public void close() {
      System.out.println("life: close");
    }
  }

  /** Was written for a source that never calls with a list. */
  public static class OnlySingle extends Users {
    @Override
    public Event intercept(Event event) {
      return text(event).equals("1") ? null : EventBuilder.withBody("single " + text(event), UTF_8);
    }

    @Override
    public List<Event> intercept(List<Event> events) {
      return null;
    }
  }

  /** Changes the first byte of each body that begins with x, in the array that it came in. */
  public static class InPlace extends Users {
    @Override
    public Event intercept(Event event) {
      if (event.getBody()[0] == 'x') {
        event.getBody()[0] = 'y';
      }
      return event;
    }
  }

  /** Answers each event with the one before it, which may be of an earlier call. */
  public static class OneBehind extends Users {
    private Event kept;

    @Override
    public List<Event> intercept(List<Event> events) {
      List<Event> earlier = new ArrayList<>();
      for (Event event : events) {
        if (kept != null) {
          earlier.add(kept);
        }
        kept = event;
      }
      return earlier;
    }
  }

  /** Sets a header by chance. */
  public static class Dice extends Users {
    @Override
    public Event intercept(Event event) {
      event.getHeaders().put("dice", Math.random() < 0.5 ? "low" : "high");
      return event;
    }
  }

  /** Drops repeats, does what a body says, and fails for all while the file in the key "down" exists. */
  public static class Unruly extends Users {
    private static final List<long[]> HOARD = new ArrayList<>();
    private static int counted;
    private final Set<String> seen = new HashSet<>();

    @Override
    public void configure(Context context) {
      super.configure(context);
      if (context.containsKey("wrong")) {
        throw new IllegalArgumentException("wrong must not be set");
      }
    }

    @Override
    public Event intercept(Event event) {
      String body = text(event);
      if (context.containsKey("down") && new File(context.getString("down")).exists()) {
        throw new IllegalStateException("no database for " + body);
      }
      switch (body) {
        case "throw secret":
          throw new IllegalArgumentException(body);
        case "exit":
          System.exit(3);
          break;
        case "halt":
          Runtime.getRuntime().halt(4);
          break;
        case "hang":
          System.out.println("hanging");
          while (true) {
            LockSupport.park();
          }
        case "interrupt":
          Thread.currentThread().interrupt();
          break;
        case "dawdle":
          for (long start = System.nanoTime(); System.nanoTime() - start < 300_000_000; ) {
            LockSupport.parkNanos(10_000_000);
          }
          return event;
        case "crowd":
          for (int name = 0; name <= 10_000; name++) {
            event.getHeaders().put(String.valueOf(name), "");
          }
          break;
        case "swell":
          event.setBody(new byte[(64 << 20) + 1]);
          break;
        case "count":
          return count(event);
        case "hoard":
          while (true) {
            HOARD.add(new long[1 << 17]);
          }
        case "print":
          // Past System.out, as a native library would.
          new PrintStream(new FileOutputStream(FileDescriptor.out), true).println("raw \0\u001b[2J");
          System.err.println("library path " + System.getProperty("java.library.path"));
          break;
        case "nulls":
          event.getHeaders().put("value", null);
          event.getHeaders().put(null, "name");
          break;
        default:
      }
      return seen.add(body) ? event : null;
    }

    /** The count outlasts this object, so it shows whether an event is given again. */
    private static Event count(Event event) {
      event.setBody(("count " + ++counted).getBytes(UTF_8));
      return event;
    }
  }
}
