package flumen;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOError;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.SimpleEvent;
import org.apache.flume.interceptor.Interceptor;

/**
 * Calls one source's interceptors for the agent. src/wire.rs describes the messages. They go both ways on standard
 * input, which is a socket, so nothing that a class, a native library or the JVM prints can get among them. The
 * argument is the path of the file with the bodies.
 *
 * <p>This must compile and run on Java 8.
 */
public final class InterceptorHost {
  private static final int HEAD_BYTES = 12;
  private static final int BUILD = 0;
  private static final int CALL_WITH_LIST = 1;
  private static final int BUSY = 0;
  private static final int DONE = 1;
  private static final int FAILED = 2;
  private static final int BROKEN = 3;
  private static final int SAME_HEADERS = -1;
  private static final int NO_EVENT = -1;
  private static final int BEAT_MILLIS = 250;
  private static final int CLOSE_MILLIS = 5000;
  private static final int MOST_CAUSES = 5;
  /** The agent's limits. A list must fail here, before the class sees the next. */
  private static final int MOST_HEADERS = 10_000;
  private static final int MOST_BODY_BYTES = 64 << 20;

  private static final OutputStream AGENT = new BufferedOutputStream(new FileOutputStream(FileDescriptor.in), 1 << 17);
  private static final Map<Integer, Interceptor> INTERCEPTORS = new TreeMap<>();
  /** Held while a request is served. */
  private static final ReentrantLock SERVING = new ReentrantLock();
  private static final Message REPLY = new Message();
  private static final Message BEAT = new Message();
  private static volatile boolean isClosing;
  /** Makes room to report an OutOfMemoryError. */
  private static byte[] reserve = new byte[1 << 20];
  /** The event that was looked at last, which is the likely cause of a failure. */
  private static int touched = NO_EVENT;
  private static long lists;

  private InterceptorHost() {}

  public static void main(String[] args) {
    Bodies bodies = new Bodies(Paths.get(args[0]));
    try {
      DataInputStream in = new DataInputStream(new FileInputStream(FileDescriptor.in));
      System.setIn(new ByteArrayInputStream(new byte[0]));
      startDaemon(InterceptorHost::beatWhileServing);
      Runtime.getRuntime().addShutdownHook(new Thread(InterceptorHost::closeAll));
      serve(in, bodies);
    } catch (IOException agentHasEnded) {
      System.exit(0);
    } catch (Throwable error) {
      error.printStackTrace();
    } finally {
      // Threads that an interceptor started must not keep the JVM alive.
      halt();
    }
  }

  private static void serve(DataInputStream in, Bodies bodies) throws IOException {
    byte[] buffer = new byte[0];
    ByteBuffer head = ByteBuffer.allocate(HEAD_BYTES);
    while (true) {
      in.readFully(head.array());
      int kind = head.getInt(0);
      int slot = head.getInt(4);
      int length = head.getInt(8);
      buffer = length <= buffer.length ? buffer : new byte[length];
      in.readFully(buffer, 0, length);
      ByteBuffer request = ByteBuffer.wrap(buffer, 0, length);
      SERVING.lock();
      touched = NO_EVENT;
      try {
        if (kind == BUILD) {
          build(slot, request);
          REPLY.add(DONE);
        } else {
          call(INTERCEPTORS.get(slot), kind == CALL_WITH_LIST, request, bodies);
        }
      } catch (Throwable error) {
        reserve = error instanceof OutOfMemoryError ? null : reserve;
        // After such an error the heap, or a class that failed to load, is of no more use.
        boolean isFatal = error instanceof Error && !(error instanceof StackOverflowError || error instanceof AssertionError);
        REPLY.clear();
        REPLY.put(describe(error, kind == BUILD).getBytes(UTF_8));
        REPLY.add(isFatal ? BROKEN : FAILED);
      } finally {
        SERVING.unlock();
      }
      AGENT.flush();
    }
  }

  private static void call(Interceptor interceptor, boolean withList, ByteBuffer request, Bodies bodies)
      throws Misuse, IOException {
    int listSize = request.getInt();
    bodies.begin(request.getInt());
    while (request.hasRemaining() && !isClosing) {
      lists++;
      writeEvents(intercept(interceptor, readEvents(request, listSize, bodies), withList), bodies);
      REPLY.add(DONE);
      touched = NO_EVENT;
    }
  }

  private static void build(int slot, ByteBuffer request) throws Throwable {
    close(INTERCEPTORS.remove(slot));
    Map<String, String> keys = new HashMap<>();
    putPairs(readPairs(request, request.getInt()), keys);
    Class<?> type = Class.forName(keys.get("type"));
    if (!Interceptor.Builder.class.isAssignableFrom(type)) {
      throw new Misuse("is no Interceptor.Builder; name its builder, as in " + type.getName() + "$Builder");
    }
    Constructor<? extends Interceptor.Builder> constructor = type.asSubclass(Interceptor.Builder.class).getDeclaredConstructor();
    constructor.setAccessible(true);
    Interceptor.Builder builder;
    try {
      builder = constructor.newInstance();
    } catch (InvocationTargetException wrapped) {
      throw wrapped.getCause();
    }
    builder.configure(new Context(keys));
    Interceptor interceptor = builder.build();
    if (interceptor == null) {
      throw new Misuse("returned null from build()");
    }
    interceptor.initialize();
    INTERCEPTORS.put(slot, interceptor);
  }

  private static List<Event> intercept(Interceptor interceptor, List<Event> events, boolean withList) throws Misuse {
    if (!withList) {
      events.replaceAll(interceptor::intercept);
      return events;
    }
    List<Event> result = interceptor.intercept(events);
    if (result == null) {
      touched = NO_EVENT;
      throw new Misuse("returned null in place of a list");
    }
    return result;
  }

  private static List<Event> readEvents(ByteBuffer request, int most, Bodies bodies) {
    List<Event> events = new ArrayList<>();
    String[] pairs = {};
    while (events.size() < most && request.hasRemaining()) {
      int count = request.getInt();
      pairs = count == SAME_HEADERS ? pairs : readPairs(request, count);
      events.add(new WatchedEvent(events.size(), pairs, request.getInt(), bodies));
    }
    return events;
  }

  private static String[] readPairs(ByteBuffer request, int count) {
    String[] pairs = new String[2 * count];
    for (int at = 0; at < pairs.length; at++) {
      byte[] text = new byte[request.getInt()];
      request.get(text);
      pairs[at] = new String(text, UTF_8);
    }
    return pairs;
  }

  private static void putPairs(String[] pairs, Map<String, String> map) {
    for (int at = 0; at < pairs.length; at += 2) {
      map.put(pairs[at], pairs[at + 1]);
    }
  }

  /** Leaves out events, header names and header values that are null. */
  private static void writeEvents(List<Event> events, Bodies bodies) throws Misuse {
    List<String> written = new ArrayList<>();
    for (Event event : events) {
      if (event == null) {
        continue;
      }
      Map<String, String> headers = event.getHeaders() == null ? Collections.emptyMap() : event.getHeaders();
      if (REPLY.length > HEAD_BYTES && areSame(headers, written)) {
        REPLY.putInt(SAME_HEADERS);
      } else {
        writeHeaders(headers, written);
      }
      byte[] body = event.getBody();
      if (body != null && event instanceof WatchedEvent && ((WatchedEvent) event).cameWith(body, bodies)) {
        REPLY.putInt(~((WatchedEvent) event).place);
      } else if (body != null && body.length > MOST_BODY_BYTES) {
        throw new Misuse("made a body of more than 64 MiB");
      } else {
        REPLY.putSized(body == null ? new byte[0] : body);
      }
    }
  }

  /** Looks each name up, which costs less than going through a map. */
  private static boolean areSame(Map<String, String> headers, List<String> pairs) {
    boolean areSame = 2 * headers.size() == pairs.size();
    for (int at = 0; areSame && at < pairs.size(); at += 2) {
      areSame = pairs.get(at + 1).equals(headers.get(pairs.get(at)));
    }
    return areSame;
  }

  /** Also leaves them in {@code pairs}. */
  private static void writeHeaders(Map<String, String> headers, List<String> pairs) throws Misuse {
    pairs.clear();
    for (Map.Entry<String, String> header : headers.entrySet()) {
      if (header.getKey() != null && header.getValue() != null) {
        pairs.add(header.getKey());
        pairs.add(header.getValue());
      }
    }
    if (pairs.size() / 2 > MOST_HEADERS) {
      throw new Misuse("gave an event more than 10,000 headers");
    }
    REPLY.putInt(pairs.size() / 2);
    for (String text : pairs) {
      REPLY.putSized(text.getBytes(UTF_8));
    }
  }

  /** An exception's message often quotes the event, which must reach neither the log nor a dead letter's reason. */
  private static String describe(Throwable error, boolean withMessages) {
    if (error instanceof Misuse) {
      return error.getMessage();
    }
    StringBuilder text = new StringBuilder("threw ");
    Throwable cause = error;
    for (int depth = 0; cause != null && depth < MOST_CAUSES; depth++, cause = cause.getCause()) {
      boolean isFromJvm = cause instanceof LinkageError || cause instanceof VirtualMachineError;
      text.append(depth == 0 ? "" : ", caused by ").append(withMessages || isFromJvm ? cause : cause.getClass().getName());
    }
    // The class that we called tells the user's package. The innermost frame there says most.
    String userPackage = null;
    StackTraceElement place = null;
    StackTraceElement[] frames = error.getStackTrace();
    for (int at = frames.length - 1; at >= 0; at--) {
      String name = frames[at].getClassName();
      String itsPackage = name.substring(0, name.lastIndexOf('.') + 1);
      if (userPackage == null && !name.matches("(flumen|java|jdk|sun)\\..*")) {
        userPackage = itsPackage;
      }
      place = itsPackage.equals(userPackage) ? frames[at] : place;
    }
    return place == null ? text.toString() : text + " at " + place;
  }

  /** Tells the agent where a call hangs, and notices when the agent has been killed during one. */
  private static void beatWhileServing() {
    while (true) {
      pause(BEAT_MILLIS);
      try {
        if (SERVING.isLocked() && !isClosing) {
          beat();
        }
      } catch (IOException agentHasEnded) {
        try {
          System.exit(0);
        } finally {
          halt();
        }
      } catch (OutOfMemoryError forTheCallToMeet) {
        continue;
      }
    }
  }

  private static void beat() throws IOException {
    BEAT.add(BUSY);
    AGENT.flush();
  }

  private static void closeAll() {
    isClosing = true;
    startDaemon(() -> {
      pause(CLOSE_MILLIS);
      halt();
    });
    try {
      beat();
    } catch (IOException agentHasEnded) {
      // They are closed all the same.
    }
    try {
      // Never unlocked, since an interceptor that is closed must get no more events.
      if (SERVING.tryLock(BEAT_MILLIS, TimeUnit.MILLISECONDS)) {
        INTERCEPTORS.values().forEach(InterceptorHost::close);
      }
    } catch (InterruptedException interrupted) {
      halt();
    }
  }

  private static void close(Interceptor interceptor) {
    try {
      if (interceptor != null) {
        interceptor.close();
      }
    } catch (Throwable error) {
      System.err.println("close() " + describe(error, false));
    }
  }

  private static void startDaemon(Runnable work) {
    Thread thread = new Thread(work, "flumen");
    thread.setDaemon(true);
    thread.start();
  }

  private static void pause(int millis) {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException interrupted) {
      // An early beat does no harm.
    }
  }

  private static void halt() {
    Runtime.getRuntime().halt(1);
  }

  /** An event that notes when it is looked at. */
  public static final class WatchedEvent extends SimpleEvent {
    private final transient int place;
    /** Of the list that it came in, since an interceptor may keep an event for a later call. */
    private final transient long serial = lists;
    private final transient int bodyAt;
    private final transient int bodyLength;

    WatchedEvent(int place, String[] pairs, int bodyLength, Bodies bodies) {
      this.place = place;
      this.bodyLength = bodyLength;
      bodyAt = bodies.next;
      putPairs(pairs, super.getHeaders());
      setBody(bodies.take(bodyLength));
    }

    /** Compares the bytes, since they may have been changed in place. */
    boolean cameWith(byte[] body, Bodies bodies) {
      return serial == lists && ByteBuffer.wrap(body).equals(bodies.view(bodyAt, bodyLength));
    }

    @Override
    public Map<String, String> getHeaders() {
      touched = place;
      return super.getHeaders();
    }

    @Override
    public byte[] getBody() {
      touched = place;
      return super.getBody();
    }
  }

  /** A breach of Flume's contract for interceptors. */
  private static final class Misuse extends Exception {
    private static final long serialVersionUID = 1;

    Misuse(String message) {
      super(message);
    }
  }

  /** The file in which the agent leaves the bodies of each request. */
  private static final class Bodies {
    private final Path path;
    private ByteBuffer bytes;
    private int next;

    /** Maps it at once, so that no event is blamed if that cannot be done. */
    Bodies(Path path) {
      this.path = path;
      map();
    }

    private void map() {
      // A class may have left the thread interrupted, which would close the channel.
      Thread.interrupted();
      try (FileChannel file = FileChannel.open(path)) {
        bytes = file.map(FileChannel.MapMode.READ_ONLY, 0, file.size());
      } catch (IOException error) {
        // An Error has the JVM replaced.
        throw new IOError(error);
      }
    }

    void begin(int length) {
      next = 0;
      if (length > bytes.capacity()) {
        map();
      }
    }

    byte[] take(int length) {
      byte[] body = new byte[length];
      view(next, length).get(body);
      next += length + 1;
      return body;
    }

    ByteBuffer view(int at, int length) {
      // Java 8 has these methods only in Buffer.
      ((Buffer) bytes).limit(at + length).position(at);
      return bytes;
    }
  }

  /** A reply, with room for its head. Its buffer is used again. */
  private static final class Message {
    private ByteBuffer bytes = ByteBuffer.allocate(HEAD_BYTES);
    private int length = HEAD_BYTES;

    void putInt(int value) {
      int at = extend(4);
      bytes.putInt(at, value);
    }

    void putSized(byte[] value) {
      putInt(value.length);
      put(value);
    }

    void put(byte[] value) {
      int at = extend(value.length);
      System.arraycopy(value, 0, bytes.array(), at, value.length);
    }

    private int extend(int more) {
      int end = Math.addExact(length, more);
      if (end > bytes.capacity()) {
        bytes = ByteBuffer.wrap(Arrays.copyOf(bytes.array(), Math.max(end, 2 * length)));
      }
      length = end;
      return end - more;
    }

    /** Also frees its buffer, since the heap may be full. */
    void clear() {
      length = HEAD_BYTES;
      bytes = ByteBuffer.allocate(HEAD_BYTES);
    }

    /** The agent gets it with the request's last reply, or with the next beat. */
    void add(int kind) throws IOException {
      synchronized (AGENT) {
        bytes.putInt(0, kind).putInt(4, touched).putInt(8, length - HEAD_BYTES);
        AGENT.write(bytes.array(), 0, length);
        length = HEAD_BYTES;
      }
    }
  }
}
