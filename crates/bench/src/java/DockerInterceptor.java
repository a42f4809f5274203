package bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.flume.Event;

/** The least that a user of Flume must write in place of `format = container`. It reads no times, and joins no lines. */
public final class DockerInterceptor extends EventInterceptor {
  private static final JsonFactory JSON = new JsonFactory();

  @Override
  public Event intercept(Event event) {
    try (JsonParser parser = JSON.createParser(event.getBody())) {
      parser.nextToken();
      for (String name = parser.nextFieldName(); name != null; name = parser.nextFieldName()) {
        String value = parser.nextTextValue();
        if (name.equals("log")) {
          event.setBody(value.substring(0, value.length() - 1).getBytes(UTF_8));
        } else {
          event.getHeaders().put(name, value);
        }
      }
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return event;
  }
}
