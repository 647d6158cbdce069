import org.apache.activemq.artemis.core.config.impl.SecurityConfiguration;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.spi.core.security.ActiveMQJAASSecurityManager;
import org.apache.activemq.artemis.spi.core.security.jaas.InVMLoginModule;

/** Runs Artemis from the configuration at the URL given. The user `guest` may do anything, and stands in for anonymous clients. */
public class Launcher {
  public static void main(String[] args) throws Exception {
    SecurityConfiguration users = new SecurityConfiguration();
    users.addUser("guest", "guest");
    users.addRole("guest", "everyone");
    users.setDefaultUser("guest");
    for (String name : new String[] {"requester", "worker"}) {
      users.addUser(name, name);
      users.addRole(name, name);
    }

    EmbeddedActiveMQ broker = new EmbeddedActiveMQ()
        .setConfigResourcePath(args[0])
        .setSecurityManager(new ActiveMQJAASSecurityManager(InVMLoginModule.class.getName(), users))
        .start();
    // Artemis logs a failed start rather than throwing.
    if (!broker.getActiveMQServer().isActive()) System.exit(1);
    System.out.println("ready");
    Thread.currentThread().join();
  }
}
