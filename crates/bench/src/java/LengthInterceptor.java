package bench;

import org.apache.flume.Event;

/** Puts each body's length in a header. It does so little that its row shows the cost of calling Java. */
public final class LengthInterceptor extends EventInterceptor {
  @Override
  public Event intercept(Event event) {
    event.getHeaders().put("length", Integer.toString(event.getBody().length));
    return event;
  }
}
