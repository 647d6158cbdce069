import org.apache.activemq.broker.BrokerFactory;
import org.apache.activemq.broker.BrokerService;

/** Runs ActiveMQ Classic from the configuration at the URL given. */
public class Launcher {
  public static void main(String[] args) throws Exception {
    BrokerService broker = BrokerFactory.createBroker("xbean:" + args[0], true);
    broker.waitUntilStarted();
    System.out.println("ready");
    broker.waitUntilStopped();
  }
}
