import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.SecureRandom;
import java.time.DateTimeException;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.time.format.ResolverStyle;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.GZIPInputStream;
import javax.crypto.Cipher;
import javax.crypto.Mac;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.SimpleEvent;
import org.apache.flume.interceptor.Interceptor;

/**
 * What the interceptors of examples/gateway.conf do, for Flume, with the same output. It works on bytes, reuses its
 * cipher and buffers, and parses each distinct time once. It drops bad records, which is less work than keeping them.
 */
public final class GatewayInterceptor implements Interceptor {
  private static final int COLUMNS = 8;
  private static final DateTimeFormatter TIME = DateTimeFormatter.ofPattern("uuuuMMddHHmmss").withResolverStyle(ResolverStyle.STRICT);
  private static final ZoneId ZONE = ZoneId.of("Asia/Shanghai");
  private static final Base64.Encoder BASE64 = Base64.getUrlEncoder().withoutPadding();
  private static final SecureRandom RANDOM = new SecureRandom();

  private final byte[] prefix;
  private final SecretKeySpec secret;

  private GatewayInterceptor(String keyName, byte[] secret) {
    this.prefix = ("aes1." + keyName + ".").getBytes(US_ASCII);
    this.secret = new SecretKeySpec(secret, "HmacSHA256");
  }

  @Override
  public void initialize() {}

  @Override
  public void close() {}

  @Override
  public Event intercept(Event file) {
    throw new UnsupportedOperationException("Flume lets one event become many only in a batch");
  }

  @Override
  public List<Event> intercept(List<Event> files) {
    List<Event> records = new ArrayList<>(10_000);
    for (Event file : files) {
      try (InputStream in = new GZIPInputStream(new ByteArrayInputStream(file.getBody()), 1 << 16)) {
        new Unpacker(in.readAllBytes(), file.getHeaders()).addTo(records);
      } catch (IOException corrupt) {
        System.err.println("dropped a file: " + corrupt);
      } catch (GeneralSecurityException error) {
        throw new IllegalStateException(error);
      }
    }
    return records;
  }

  /** The work on one file. The source calls from several threads, and this shares nothing with them. */
  private final class Unpacker {
    private final byte[] text;
    private final Map<String, String> fileHeaders;
    /** By time and protocol. Nothing downstream changes headers, so records share them. */
    private final Map<String, Map<String, Map<String, String>>> headers = new HashMap<>();
    private final int[] starts = new int[COLUMNS];
    private final int[] ends = new int[COLUMNS];
    private final Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
    private final byte[] salt = new byte[12];
    private final ByteBuffer nonce = ByteBuffer.allocate(12);
    private final SecretKeySpec key;
    private int counter = RANDOM.nextInt();
    private ByteBuffer out = ByteBuffer.allocate(1024);

    Unpacker(byte[] text, Map<String, String> fileHeaders) throws GeneralSecurityException {
      this.text = text;
      this.fileHeaders = fileHeaders;
      RANDOM.nextBytes(salt);
      Mac mac = Mac.getInstance("HmacSHA256");
      mac.init(secret);
      mac.update("aes1".getBytes(US_ASCII));
      key = new SecretKeySpec(mac.doFinal(salt), "AES");
    }

    void addTo(List<Event> records) throws GeneralSecurityException {
      int columns = 0;
      int start = 0;
      for (int at = 0; at <= text.length; at++) {
        byte next = at < text.length ? text[at] : (byte) '\n';
        if (next == '|' || next == '\n') {
          if (columns < COLUMNS) {
            setTrimmed(columns, start, at);
          }
          columns++;
          start = at + 1;
          if (next == '\n') {
            if (columns == COLUMNS) {
              addRecord(records);
            }
            columns = 0;
          }
        }
      }
    }

    private void setTrimmed(int column, int start, int end) {
      while (start < end && (text[start] & 0xff) <= ' ') {
        start++;
      }
      while (start < end && (text[end - 1] & 0xff) <= ' ') {
        end--;
      }
      starts[column] = start;
      ends[column] = end;
    }

    private void addRecord(List<Event> records) throws GeneralSecurityException {
      String time = column(0);
      Map<String, String> own =
          headers.computeIfAbsent(time, it -> new HashMap<>()).computeIfAbsent(column(3), it -> headersFor(time, it));
      if (own.isEmpty()) {
        return;
      }
      int room = 2 * (ends[COLUMNS - 1] - starts[0] + prefix.length + 64);
      out = out.capacity() < room ? ByteBuffer.allocate(room) : out.clear();
      for (int column = 0; column < COLUMNS; column++) {
        int length = ends[column] - starts[column];
        if ((column == 1 || column == 2) && length > 0) {
          encrypt(starts[column], length);
        } else {
          out.put(text, starts[column], length);
        }
        out.put((byte) '|');
      }
      Event record = new SimpleEvent();
      record.setHeaders(own);
      record.setBody(Arrays.copyOf(out.array(), out.position() - 1));
      records.add(record);
    }

    private String column(int column) {
      return new String(text, starts[column], ends[column] - starts[column], UTF_8);
    }

    /** Empty if the time is bad. */
    private Map<String, String> headersFor(String time, String protocol) {
      try {
        long millis = LocalDateTime.parse(time, TIME).atZone(ZONE).toInstant().toEpochMilli();
        Map<String, String> own = new HashMap<>(fileHeaders);
        own.putAll(Map.of("time", time, "protocol", protocol, "timestamp", Long.toString(millis)));
        return own;
      } catch (DateTimeException bad) {
        return Map.of();
      }
    }

    private void encrypt(int start, int length) throws GeneralSecurityException {
      byte[] sealed = ByteBuffer.allocate(16 + length + 16).put(salt).putInt(counter).array();
      cipher.init(Cipher.ENCRYPT_MODE, key, new GCMParameterSpec(128, nonce.putInt(8, counter++).array()));
      cipher.doFinal(text, start, length, sealed, 16);
      out.put(prefix).put(BASE64.encode(sealed));
    }
  }

  public static final class Builder implements Interceptor.Builder {
    private ActiveKey key;

    @Override
    public void configure(Context context) {
      key = ActiveKey.read(context);
    }

    @Override
    public Interceptor build() {
      return new GatewayInterceptor(key.name(), key.secret());
    }
  }
}
