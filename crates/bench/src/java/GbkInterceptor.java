package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.charset.Charset;
import org.apache.flume.Event;

/** What a user of Flume must write in place of taildir's `inputCharset`. */
public final class GbkInterceptor extends EventInterceptor {
  private static final Charset GBK = Charset.forName("GBK");

  @Override
  public Event intercept(Event event) {
    event.setBody(new String(event.getBody(), GBK).getBytes(UTF_8));
    return event;
  }
}
