import static java.nio.charset.StandardCharsets.US_ASCII;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import javax.crypto.Cipher;
import javax.crypto.Mac;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** What a user of Flume must write in place of `encrypt`. It derives one key for each batch, and `flumen decrypt` reads it. */
public final class EncryptInterceptor implements Interceptor {
  private static final String MARKER = "aes1";
  private static final Base64.Encoder BASE64 = Base64.getUrlEncoder().withoutPadding();

  private final SecureRandom random = new SecureRandom();
  private final String keyName;
  private final Mac deriver;
  private final Cipher cipher;

  private EncryptInterceptor(ActiveKey key) throws GeneralSecurityException {
    keyName = key.name();
    deriver = Mac.getInstance("HmacSHA256");
    deriver.init(new SecretKeySpec(key.secret(), "HmacSHA256"));
    cipher = Cipher.getInstance("AES/GCM/NoPadding");
  }

  @Override
  public void initialize() {}

  @Override
  public Event intercept(Event event) {
    return intercept(List.of(event)).get(0);
  }

  @Override
  public List<Event> intercept(List<Event> events) {
    byte[] salt = new byte[12];
    random.nextBytes(salt);
    deriver.update(MARKER.getBytes(US_ASCII));
    SecretKeySpec key = new SecretKeySpec(deriver.doFinal(salt), "AES");
    byte[] prefix = (MARKER + "." + keyName + "." + BASE64.encodeToString(salt)).getBytes(US_ASCII);
    ByteBuffer nonce = ByteBuffer.allocate(12);
    int counter = random.nextInt();
    for (Event event : events) {
      byte[] body = event.getBody();
      byte[] sealed = ByteBuffer.allocate(4 + body.length + 16).putInt(++counter).array();
      try {
        cipher.init(Cipher.ENCRYPT_MODE, key, new GCMParameterSpec(128, nonce.putInt(8, counter).array()));
        cipher.doFinal(body, 0, body.length, sealed, 4);
      } catch (GeneralSecurityException error) {
        throw new IllegalStateException(error);
      }
      byte[] digits = BASE64.encode(sealed);
      byte[] value = Arrays.copyOf(prefix, prefix.length + digits.length);
      System.arraycopy(digits, 0, value, prefix.length, digits.length);
      event.setBody(value);
    }
    return events;
  }

  @Override
  public void close() {}

  /** What the configuration names. */
  public static final class Builder implements Interceptor.Builder {
    private ActiveKey key;

    @Override
    public void configure(Context context) {
      key = ActiveKey.read(context);
    }

    @Override
    public Interceptor build() {
      try {
        return new EncryptInterceptor(key);
      } catch (GeneralSecurityException error) {
        throw new IllegalStateException(error);
      }
    }
  }
}
