import com.rabbitmq.client.*;
import java.util.Arrays;
import java.util.concurrent.Semaphore;

/** The RabbitMQ Java client. Run as ../driver.h describes. */
public class Driver {
  static final byte FILL = 'x';
  static long total, bytes, confirmed;

  record Reading(long total, long bytes, long cpuNanos, long wallNanos) {
    static synchronized Reading now() {
      long cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
      return new Reading(Driver.total, Driver.bytes, cpu, System.nanoTime());
    }
  }

  interface Stretch {
    Reading run(long millis) throws Exception;
  }

  static Stretch publisher(Channel channel, int size, int window) throws Exception {
    byte[] body = new byte[size];
    Arrays.fill(body, FILL);
    Semaphore room = new Semaphore(window);
    channel.confirmSelect();
    channel.addConfirmListener((tag, multiple) -> {
      room.release((int) (tag - confirmed));
      confirmed = tag;
    }, (tag, multiple) -> System.exit(1));
    return millis -> {
      for (long end = System.nanoTime() + millis * 1_000_000; System.nanoTime() < end; total++) {
        room.acquire();
        channel.basicPublish("", "bench", true, MessageProperties.MINIMAL_PERSISTENT_BASIC, body);
      }
      room.acquire(window);
      room.release(window);
      return Reading.now();
    };
  }

  static Stretch consumer(Channel channel, int window) throws Exception {
    int batch = (window + 3) / 4;
    channel.basicQos(window);
    channel.basicConsume("bench", false, (consumerTag, delivery) -> {
      byte[] body = delivery.getBody();
      synchronized (Reading.class) {
        if (body.length > 0 && body[body.length - 1] == FILL) bytes += body.length;
        total++;
      }
      if (total % batch == 0) channel.basicAck(delivery.getEnvelope().getDeliveryTag(), true);
    }, consumerTag -> System.exit(1));
    return millis -> {
      Thread.sleep(millis);
      return Reading.now();
    };
  }

  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setHost("127.0.0.1");
    factory.setPort(Integer.parseInt(args[0]));
    factory.setAutomaticRecoveryEnabled(false);
    Channel channel = factory.newConnection().createChannel();
    int size = Integer.parseInt(args[2]), window = Integer.parseInt(args[3]);
    Stretch stretch = args[1].equals("publish") ? publisher(channel, size, window) : consumer(channel, window);

    Reading start = stretch.run(Long.parseLong(args[4])), end = stretch.run(Long.parseLong(args[5]));
    synchronized (Reading.class) { // Holds the consumer still.
      System.out.printf("{\"messages\":%d,\"total\":%d,\"bytes\":%d,\"cpuMicros\":%d,\"wallMicros\":%d}%n",
          end.total - start.total, end.total, end.bytes,
          (end.cpuNanos - start.cpuNanos) / 1000, (end.wallNanos - start.wallNanos) / 1000);
      System.in.read();
      System.exit(0);
    }
  }
}
