import java.util.Map;
import org.apache.qpid.server.SystemLauncher;
import org.apache.qpid.server.SystemLauncherListener;

/** Runs Qpid Broker-J from the configuration at the URL given. */
public class Launcher {
  public static void main(String[] args) throws Exception {
    SystemLauncher broker = new SystemLauncher(new SystemLauncherListener.DefaultSystemLauncherListener() {
      // Qpid logs a failed start rather than throwing.
      @Override
      public void errorOnStartup(RuntimeException error) {
        error.printStackTrace();
        System.exit(1);
      }
    });
    broker.startup(Map.of(
        "type", "JSON",
        "initialConfigurationLocation", args[0],
        "startupLoggedToSystemOut", false,
        "context", Map.of("qpid.work_dir", System.getProperty("user.dir"))));
    System.out.println("ready");
    Thread.currentThread().join();
  }
}
