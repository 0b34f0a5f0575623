import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/** Runs Debezium with a file of properties, and prints each record's topic, key and value until it is killed. */
public class RunDebezium {
    public static void main(String[] arguments) throws Exception {
        Properties properties = new Properties();
        properties.load(new FileReader(arguments[0], StandardCharsets.UTF_8));
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        DebeziumEngine.create(Json.class)
                .using(properties)
                .using((succeeded, message, cause) -> {
                    System.err.println(message);
                    Runtime.getRuntime().halt(1);
                })
                .notifying((ChangeEvent<String, String> event) -> out.printf(
                        "{\"topic\":\"%s\",\"key\":%s,\"value\":%s}%n", event.destination(), event.key(), event.value()))
                .build()
                .run();
    }
}
