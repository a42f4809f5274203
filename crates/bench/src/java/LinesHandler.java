package bench;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.io.DataInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.servlet.http.HttpServletRequest;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.SimpleEvent;
import org.apache.flume.source.http.HTTPSourceHandler;

/** The least that a user of Flume must write in place of `handler = lines`. A request's events share one map. */
public final class LinesHandler implements HTTPSourceHandler {
  @Override
  public void configure(Context context) {}

  @Override
  public List<Event> getEvents(HttpServletRequest request) throws IOException {
    Map<String, String> headers = new HashMap<>();
    request.getParameterMap().forEach((name, values) -> headers.put(name, values[0]));
    byte[] text = new byte[request.getContentLength()];
    new DataInputStream(request.getInputStream()).readFully(text);
    // A string is searched with vector instructions, and an array is not.
    String searched = new String(text, ISO_8859_1);
    List<Event> events = new ArrayList<>();
    for (int start = 0, end; (end = searched.indexOf('\n', start)) >= 0; start = end + 1) {
      Event event = new SimpleEvent();
      event.setHeaders(headers);
      event.setBody(Arrays.copyOfRange(text, start, end));
      events.add(event);
    }
    return events;
  }
}
