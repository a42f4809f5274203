import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.text.ParseException;
import java.text.SimpleDateFormat;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.TimeZone;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.interceptor.Interceptor;
import org.apache.flume.interceptor.InterceptorBuilderFactory;
import org.joda.time.DateTimeUtils;
import org.joda.time.DateTimeZone;
import org.joda.time.format.DateTimeFormat;

/** Answers each line of fields in hex with one line: "error" if Java throws. */
public final class Oracle {
  private static final HexFormat HEX = HexFormat.of();

  private Oracle() {}

  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    try (PrintStream out = new PrintStream(new BufferedOutputStream(System.out), false, UTF_8)) {
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        List<byte[]> raw = Arrays.stream(line.split(" ", -1)).map(HEX::parseHex).toList();
        String[] f = raw.stream().map(bytes -> new String(bytes, UTF_8)).toArray(String[]::new);
        try {
          out.println(switch (f[0]) {
            case "regex" -> regex(compile(f[1]), f[2], f[3]);
            case "simple" -> simple(f[1], f[2], Long.parseLong(f[3]), f[4]);
            case "joda" -> joda(f[1], f[2], Long.parseLong(f[3]), f[4]);
            case "intercept" -> intercept(f[1], pairs(f[2]), pairs(f[3]), raw.get(4));
            default -> throw new AssertionError(f[0]);
          });
        } catch (RuntimeException | ParseException error) {
          out.println("error");
        }
      }
    }
  }

  /** Java 19 made word boundaries ASCII. Flume's Java is older. */
  private static Pattern compile(String source) {
    String pairsOfBackslashes = "(?<!\\\\)((?:\\\\\\\\)*)";
    boolean isNewer = Runtime.version().feature() >= 19;
    return Pattern.compile(isNewer ? source.replaceAll(pairsOfBackslashes + "(\\\\[bB])", "$1(?U:$2)") : source);
  }

  /** Whether all of the text matches, the groups of the first match, and the text with every match replaced. */
  private static String regex(Pattern pattern, String text, String replacement) {
    Matcher matcher = pattern.matcher(text);
    StringJoiner answer = new StringJoiner(" ").add(String.valueOf(matcher.matches()));
    if (matcher.reset().find()) {
      for (int group = 0; group <= matcher.groupCount(); group++) {
        answer.add(matcher.group(group) == null ? "-" : "(" + hex(matcher.group(group)) + ")");
      }
      answer.add(hex(matcher.replaceAll(replacement)));
    }
    return answer.toString();
  }

  private static long simple(String pattern, String zone, long now, String text) throws ParseException {
    TimeZone.setDefault(TimeZone.getTimeZone(zone));
    SimpleDateFormat format = new SimpleDateFormat(pattern);
    format.set2DigitYearStart(Date.from(Instant.ofEpochMilli(now).atZone(ZoneOffset.UTC).minusYears(80).toInstant()));
    format.setLenient(false);
    return format.parse(text).getTime();
  }

  private static long joda(String pattern, String zone, long now, String text) {
    DateTimeUtils.setCurrentMillisFixed(now);
    DateTimeZone inZone = DateTimeZone.forTimeZone(TimeZone.getTimeZone(zone));
    return DateTimeFormat.forPattern(pattern).withZone(inZone).parseDateTime(text).getMillis();
  }

  /** The event that one of Flume's interceptors gives, without its null headers. */
  private static String intercept(String type, Map<String, String> keys, Map<String, String> headers, byte[] body)
      throws ReflectiveOperationException {
    Interceptor.Builder builder = InterceptorBuilderFactory.newInstance(type);
    builder.configure(new Context(keys));
    for (Event event : builder.build().intercept(new ArrayList<>(List.of(EventBuilder.withBody(body, headers))))) {
      Map<String, String> sorted = new TreeMap<>(event.getHeaders());
      sorted.values().removeIf(Objects::isNull);
      return sorted + " " + HEX.formatHex(event.getBody());
    }
    return "dropped";
  }

  /** One "key = value" a line. */
  private static Map<String, String> pairs(String lines) {
    Map<String, String> pairs = new HashMap<>();
    lines.lines().map(line -> line.split("=", 2)).forEach(pair -> pairs.put(pair[0].trim(), pair[1].trim()));
    return pairs;
  }

  private static String hex(String text) {
    return HEX.formatHex(text.getBytes(UTF_8));
  }
}
