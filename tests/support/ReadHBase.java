import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hbase.thirdparty.com.google.gson.Gson;

/** Given a folder of settings and a namespace, prints each table's rows as JSON, with each one's key as `_id`. */
public class ReadHBase {
    public static void main(String[] arguments) throws Exception {
        var settings = HBaseConfiguration.create();
        settings.addResource(new Path(arguments[0], "hbase-site.xml"));
        Map<String, List<Map<String, String>>> tables = new TreeMap<>();
        var connection = ConnectionFactory.createConnection(settings);
        for (var name : connection.getAdmin().listTableNames(Pattern.compile(arguments[1] + ":.*"))) {
            List<Map<String, String>> rows = new ArrayList<>();
            for (var result : connection.getTable(name).getScanner(new Scan())) {
                Map<String, String> row = new LinkedHashMap<>(Map.of("_id", text(result.getRow())));
                result.listCells().forEach(cell -> row.put(text(CellUtil.cloneQualifier(cell)), text(CellUtil.cloneValue(cell))));
                rows.add(row);
            }
            tables.put(name.getQualifierAsString(), rows);
        }
        System.out.println(new Gson().toJson(tables));
        System.exit(0);
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
