import jakarta.jms.*;
import org.apache.qpid.jms.JmsConnectionFactory;

/** A JMS program as people write them, for the tests. It takes one command from each line of its input. */
public class Neighbour {
  private static final long PATIENCE_MILLIS = 20_000;

  public static void main(String[] args) throws Exception {
    try (Connection connection = new JmsConnectionFactory("guest", "guest", args[0]).createConnection()) {
      connection.start();
      for (var input = new java.util.Scanner(System.in); input.hasNextLine(); ) {
        String[] words = input.nextLine().split(" ");
        Session session = connection.createSession();
        try {
          System.out.println(run(session, words[0], session.createQueue(words[1]), words[2]));
        } catch (JMSException error) {
          System.out.println(error);
        }
      }
    }
  }

  private static String run(Session session, String command, Queue queue, String how) throws JMSException {
    return switch (command) {
      case "respond" -> respond(session, queue, how.equals("messageId"));
      case "request" -> request(session, queue, how.equals("temporary") ? session.createTemporaryQueue() : session.createQueue(how));
      default -> describe(session.createConsumer(queue).receive(PATIENCE_MILLIS));
    };
  }

  private static String respond(Session session, Queue queue, boolean byMessageId) throws JMSException {
    MessageProducer producer = session.createProducer(null);
    session.createConsumer(queue).setMessageListener(request -> {
      try {
        TextMessage reply = session.createTextMessage(describe(request));
        reply.setJMSCorrelationID(byMessageId ? request.getJMSMessageID() : request.getJMSCorrelationID());
        producer.send(request.getJMSReplyTo(), reply);
      } catch (JMSException error) {
        error.printStackTrace();
      }
    });
    return "responding";
  }

  /** It starts to listen only once its request has been answered, which the test says on QUEUE.answered. */
  private static String request(Session session, Queue queue, Queue replies) throws JMSException {
    TextMessage request = session.createTextMessage("héllo");
    request.setJMSReplyTo(replies);
    session.createProducer(queue).send(request);
    session.createConsumer(session.createQueue(queue.getQueueName() + ".answered")).receive(PATIENCE_MILLIS);
    String selector = "JMSCorrelationID = '" + request.getJMSMessageID() + "'";
    return describe(session.createConsumer(replies, selector).receive(PATIENCE_MILLIS));
  }

  private static String describe(Message message) throws JMSException {
    if (message instanceof TextMessage text) return "TextMessage " + text.getText();
    if (message instanceof BytesMessage bytes) return "BytesMessage of " + bytes.getBodyLength();
    return String.valueOf(message);
  }
}
