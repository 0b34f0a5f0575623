import java.io.File;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** For each pair of files, a reader's schema and a writer's, prints why the one cannot read the other, or `[]`. */
public class AvroCompatibility {
    public static void main(String[] files) throws Exception {
        for (int at = 0; at < files.length; at += 2) {
            Schema reader = new Schema.Parser().parse(new File(files[at]));
            Schema writer = new Schema.Parser().parse(new File(files[at + 1]));
            var faults = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getResult().getIncompatibilities();
            System.out.println(faults.stream().map(fault -> fault.getType()).toList());
        }
    }
}
