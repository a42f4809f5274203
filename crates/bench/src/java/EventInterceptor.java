package bench;

import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** Changes each event by itself, has no keys, and is its own builder. */
public abstract class EventInterceptor implements Interceptor, Interceptor.Builder {
  @Override
  public void configure(Context context) {}

  @Override
  public Interceptor build() {
    return this;
  }

  @Override
  public void initialize() {}

  @Override
  public List<Event> intercept(List<Event> events) {
    events.forEach(this::intercept);
    return events;
  }

  @Override
  public void close() {}
}
