import org.apache.kafka.clients.producer.ProducerConfig;

/** Prints each key that Java's producer knows. */
public class ProducerKeys {
    public static void main(String[] arguments) {
        ProducerConfig.configNames().forEach(System.out::println);
    }
}
