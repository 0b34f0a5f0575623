import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.config.Configuration;
import io.debezium.connector.oracle.OracleConnection;
import io.debezium.connector.oracle.OracleConnectorConfig;
import io.debezium.connector.oracle.OracleValueConverters;
import io.debezium.connector.oracle.antlr.OracleDdlParser;
import io.debezium.relational.CustomConverterRegistry;
import io.debezium.relational.Table;
import io.debezium.relational.TableSchema;
import io.debezium.relational.TableSchemaBuilder;
import io.debezium.relational.Tables;
import io.debezium.relational.history.ConnectTableChangeSerializer;
import io.debezium.relational.history.TableChanges;
import io.debezium.schema.SchemaFactory;
import io.debezium.schema.SchemaNameAdjuster;
import io.debezium.schema.SchemaTopicNamingStrategy;
import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import oracle.sql.CharacterSet;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

/**
 * Prints what the classes of Debezium's Oracle connector make of each case in a JSON file: {settings, table, row}, a
 * CREATE TABLE statement and LogMiner's literals. No database is asked.
 */
public class AsDebezium {
    static final ObjectMapper JSON = new ObjectMapper();
    static final JsonConverter CONVERTER = new JsonConverter();

    /** It is made without its constructor, which would connect. */
    static class NoDatabase extends OracleConnection {
        NoDatabase() {
            super((OracleConnectorConfig) null, false);
        }

        @Override
        public CharacterSet getDatabaseCharacterSet() {
            return CharacterSet.make(CharacterSet.AL32UTF8_CHARSET);
        }

        @Override
        public CharacterSet getNationalCharacterSet() {
            return CharacterSet.make(CharacterSet.AL16UTF16_CHARSET);
        }
    }

    public static void main(String[] arguments) throws Exception {
        CONVERTER.configure(Map.of("schemas.enable", true), false);
        var unsafe = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        unsafe.setAccessible(true);
        var connection = (OracleConnection) ((sun.misc.Unsafe) unsafe.get(null)).allocateInstance(NoDatabase.class);
        for (JsonNode each : JSON.readTree(new File(arguments[0]))) {
            System.out.writeBytes(JSON.writeValueAsBytes(convert(each, connection)));
            System.out.println();
        }
    }

    @SuppressWarnings("unchecked")
    static Map<String, Object> convert(JsonNode each, OracleConnection connection) throws Exception {
        Map<String, String> settings = JSON.convertValue(each.get("settings"), Map.class);
        var config = new OracleConnectorConfig(Configuration.from(settings));
        var values = new OracleValueConverters(config, connection);
        var parser = new OracleDdlParser(values);
        var tables = new Tables();
        parser.setCurrentDatabase("ORCL");
        parser.setCurrentSchema("APP");
        parser.parse(each.get("table").asText(), tables);
        Table table = tables.forTable(tables.tableIds().iterator().next());
        var names = SchemaNameAdjuster.NO_OP;
        var topics = new SchemaTopicNamingStrategy(config.getConfig().asProperties());
        TableSchema schema = new TableSchemaBuilder(values, null, names, new CustomConverterRegistry(null),
                config.getSourceInfoStructMaker().schema(), config.getFieldNamer(), false,
                config.getEventConvertingFailureHandlingMode()).create(topics, table, null, null, null);
        List<Object> row = new ArrayList<>();
        each.get("row").forEach(literal -> row.add(literal.asText()));
        Struct key = schema.keyFromColumnData(row.toArray());

        var factory = SchemaFactory.get();
        var changes = new ConnectTableChangeSerializer(names);
        Map<String, Object> found = new LinkedHashMap<>();
        found.put("topic", topics.dataChangeTopic(table.id()));
        found.put("key", new String(CONVERTER.fromConnectData("", key.schema(), key), StandardCharsets.UTF_8));
        found.put("header", new String(new SimpleHeaderConverter().fromConnectHeader("", "", key.schema(), key), StandardCharsets.UTF_8));
        found.put("row", payload(schema.valueFromColumnData(row.toArray())));
        found.put("envelope", CONVERTER.asJsonSchema(schema.getEnvelopeSchema().schema()));
        found.put("change", payload(changes.serialize(new TableChanges().create(table)).get(0)));
        found.put(topics.schemaChangeTopic(), schemas(factory.schemaHistoryConnectorKeySchema(names, config),
                factory.schemaHistoryConnectorValueSchema(names, config, changes)));
        found.put(topics.transactionTopic(), schemas(factory.transactionKeySchema(names), factory.transactionValueSchema(names)));
        found.put(topics.heartbeatTopic(), schemas(factory.heartbeatKeySchema(names), factory.heartbeatValueSchema(names)));
        return found;
    }

    static JsonNode payload(Struct struct) throws Exception {
        return JSON.readTree(CONVERTER.fromConnectData("", struct.schema(), struct)).get("payload");
    }

    static List<JsonNode> schemas(Schema key, Schema value) {
        return List.of(CONVERTER.asJsonSchema(key), CONVERTER.asJsonSchema(value));
    }
}
