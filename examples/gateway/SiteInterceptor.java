package gateway;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/**
 * An ordinary Flume interceptor, as a step of examples/gateway.conf. It copies a record's site to the header "site", and
 * drops the records of the sites in the key "ignore". docs/java-interceptors.md shows how to run it.
 */
public final class SiteInterceptor implements Interceptor {
  private static final int SITE_COLUMN = 5;

  private final Set<String> ignored;

  private SiteInterceptor(Set<String> ignored) {
    this.ignored = ignored;
  }

  @Override
  public void initialize() {}

  @Override
  public Event intercept(Event record) {
    String site = new String(record.getBody(), UTF_8).split("\\|", -1)[SITE_COLUMN];
    record.getHeaders().put("site", site);
    return ignored.contains(site) ? null : record;
  }

  @Override
  public List<Event> intercept(List<Event> records) {
    records.replaceAll(this::intercept);
    records.removeIf(Objects::isNull);
    return records;
  }

  @Override
  public void close() {}

  public static final class Builder implements Interceptor.Builder {
    private final Set<String> ignored = new HashSet<>();

    @Override
    public void configure(Context context) {
      ignored.addAll(Arrays.asList(context.getString("ignore", "").split("\\s+")));
    }

    @Override
    public Interceptor build() {
      return new SiteInterceptor(ignored);
    }
  }
}
