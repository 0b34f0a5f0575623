import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.debezium.DebeziumJsonDeserializationSchema;
import org.apache.flink.formats.json.ogg.OggJsonDeserializationSchema;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;

/** For each format, row type and file of messages that is named, prints the changes that Flink reads there. */
public class ReadWithFlink {
    public static void main(String[] arguments) throws Exception {
        for (int at = 0; at < arguments.length; at += 3) {
            DataType type = DataTypes.of(LogicalTypeParser.parse(arguments[at + 1], ReadWithFlink.class.getClassLoader()));
            InternalTypeInfo<RowData> rows = InternalTypeInfo.of(type.getLogicalType());
            DeserializationSchema<RowData> format = arguments[at].equals("ogg-json")
                    ? new OggJsonDeserializationSchema(type, List.of(), rows, false, TimestampFormat.SQL)
                    : new DebeziumJsonDeserializationSchema(type, List.of(), rows, true, false, TimestampFormat.SQL);
            format.open(null);
            List<RowData> changes = new ArrayList<>();
            for (String message : Files.readAllLines(Path.of(arguments[at + 2]))) {
                format.deserialize(message.getBytes(StandardCharsets.UTF_8), new ListCollector<>(changes));
            }
            System.out.println(changes);
        }
    }
}
