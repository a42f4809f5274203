package bench;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.serialization.EventDeserializer;
import org.apache.flume.serialization.ResettableInputStream;

/** Stands for Flume's own, whose jar the test installation lacks. It reads straight into each body. */
public final class BlobDeserializer implements EventDeserializer {
  private final int longest;
  private final ResettableInputStream in;

  private BlobDeserializer(int longest, ResettableInputStream in) {
    this.longest = longest;
    this.in = in;
  }

  @Override
  public Event readEvent() throws IOException {
    byte[] body = new byte[longest];
    int length = 0;
    for (int read; length < longest && (read = in.read(body, length, longest - length)) >= 0; ) {
      length += read;
    }
    return length == 0 ? null : EventBuilder.withBody(length < longest ? Arrays.copyOf(body, length) : body);
  }

  @Override
  public List<Event> readEvents(int most) throws IOException {
    List<Event> events = new ArrayList<>();
    for (Event event; events.size() < most && (event = readEvent()) != null; ) {
      events.add(event);
    }
    return events;
  }

  @Override
  public void mark() throws IOException {
    in.mark();
  }

  @Override
  public void reset() throws IOException {
    in.reset();
  }

  @Override
  public void close() throws IOException {
    in.close();
  }

  /** What a configuration names. */
  public static final class Builder implements EventDeserializer.Builder {
    @Override
    public EventDeserializer build(Context context, ResettableInputStream in) {
      return new BlobDeserializer(context.getInteger("maxBlobLength"), in);
    }
  }
}
