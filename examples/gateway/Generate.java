import java.io.BufferedWriter;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.SplittableRandom;
import java.util.zip.GZIPOutputStream;

/**
 * Writes gzip files of made-up traffic records for gateway.conf, and what must become of them: valid.txt has the
 * records that must arrive, as they must arrive, and bad.txt those that must be dead-lettered.
 */
public final class Generate {
  private static final String[] PROTOCOLS = {"http", "http", "http", "http", "https", "https", "https", "dns", "dns", "rtsp"};
  private static final String[] AREAS = {"010", "020", "021", "028", "0571", "0755"};
  private static final String[] SITES = {"www", "img", "api", "news", "video", "shop", "mail", "m"};
  private static final DateTimeFormatter TIME = DateTimeFormatter.ofPattern("yyyyMMddHHmmss");
  private static final DateTimeFormatter WRONG_TIME = DateTimeFormatter.ofPattern("dd.MM.yyyy HH:mm:ss");
  /** Close to a full hour, so that even a few records fill two folders. */
  private static final LocalDateTime START = LocalDateTime.of(2027, 1, 1, 9, 59, 57);
  private static final int RECORDS_PER_SECOND = 2000;

  private Generate() {}

  public static void main(String[] args) throws IOException {
    if (args.length != 4 || !String.join(" ", args[1], args[2], args[3]).matches("\\d{1,6} \\d{1,9} (\\d\\d?(\\.\\d+)?|100)")) {
      System.err.println("usage: java Generate.java FOLDER FILES RECORDS_PER_FILE PERCENT_BAD");
      System.exit(2);
    }
    Path folder = Files.createDirectories(Path.of(args[0]));
    int files = Integer.parseInt(args[1]);
    int records = Integer.parseInt(args[2]);
    double percentBad = Double.parseDouble(args[3]);
    SplittableRandom random = new SplittableRandom(1);
    long serial = 0;
    long badCount = 0;
    try (BufferedWriter valid = Files.newBufferedWriter(folder.resolve("valid.txt"));
        BufferedWriter bad = Files.newBufferedWriter(folder.resolve("bad.txt"))) {
      for (int file = 0; file < files; file++) {
        StringBuilder text = new StringBuilder();
        for (int n = 0; n < records; n++, serial++) {
          // Records reach the gateway up to two seconds late.
          LocalDateTime time = START.plusSeconds(serial / RECORDS_PER_SECOND + random.nextInt(3));
          String rest = columnsAfterTime(serial, random);
          String record = TIME.format(time) + rest;
          if (badCount + 1 <= (serial + 1) * percentBad / 100) {
            record = badCount++ % 2 == 0 ? record.substring(0, record.lastIndexOf('|')) : WRONG_TIME.format(time) + rest;
            bad.append(record).append('\n');
          } else {
            valid.append(record).append('\n');
            record = random.nextInt(20) == 0 ? record.replace("|", " | ") : record;
          }
          text.append(record).append('\n');
        }
        Path path = folder.resolve(String.format("traffic-%06d.gz", file));
        try (OutputStream out = new GZIPOutputStream(Files.newOutputStream(path), 1 << 16)) {
          out.write(text.toString().getBytes(StandardCharsets.UTF_8));
        }
      }
    }
    System.out.println(files + " files: " + (serial - badCount) + " valid records and " + badCount + " bad ones");
  }

  /** The phone number looks random, and comes only once in 100 million records. */
  private static String columnsAfterTime(long serial, SplittableRandom random) {
    long subscriber = (serial + 1) * 61_803_399 % 100_000_000;
    return "|" + (13_800_000_000L + subscriber)
        + "|" + (460_000_000_000_000L + subscriber * 97)
        + "|" + PROTOCOLS[random.nextInt(PROTOCOLS.length)]
        + "|" + AREAS[random.nextInt(AREAS.length)]
        + "|" + SITES[random.nextInt(SITES.length)] + ".example.com"
        + "|" + random.nextInt(10_000)
        + "|" + random.nextInt(100_000);
  }
}
