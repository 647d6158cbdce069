// docs/consuming.md has the commands that build and start this.
// Runs the spout in a local Storm cluster until standard input ends. The bolt fails any tuple that holds "poison".
import java.io.File;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.*;
import org.apache.storm.spout.ShellSpout;
import org.apache.storm.topology.*;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.*;

public class Topology {
  public static void main(String[] args) throws Exception {
    var builder = new TopologyBuilder();
    builder.setSpout("amqp", new AmqpSpout(new File(args[0]).getAbsolutePath()));
    builder.setBolt("print", new PrintBolt(), 2).shuffleGrouping("amqp");
    try (var cluster = new LocalCluster("127.0.0.1", startZooKeeper())) {
      cluster.submitTopology("amqp", new Config(), builder.createTopology());
      System.in.readAllBytes();
    }
    System.exit(0);
  }

  // The one that a local cluster would start by itself listens on every interface. Returns the port.
  static long startZooKeeper() throws Exception {
    var folder = Files.createTempDirectory("zookeeper").toFile();
    var listener = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 0);
    listener.startup(new ZooKeeperServer(folder, folder, 2000));
    return listener.getLocalPort();
  }

  public static class AmqpSpout extends ShellSpout implements IRichSpout {
    AmqpSpout(String script) {
      super("node", script);
      changeChildCWD(false);
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("value"));
    }

    public Map<String, Object> getComponentConfiguration() {
      return null;
    }
  }

  public static class PrintBolt extends BaseBasicBolt {
    public void execute(Tuple tuple, BasicOutputCollector collector) {
      var value = String.valueOf(tuple.getValue(0));
      System.out.println("tuple " + value);
      if (value.contains("poison")) throw new FailedException();
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
  }
}
