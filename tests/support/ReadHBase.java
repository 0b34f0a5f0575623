import java.io.BufferedReader;
import java.io.InputStreamReader;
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

/**
 * Each line of its input is a request in JSON, with a folder of `settings` and a `namespace`. Each line of its output
 * is an answer, with each table's rows, and each row's key as `_id`.
 */
public class ReadHBase {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var json = new Gson();
        for (String line; (line = input.readLine()) != null; ) {
            Map<?, ?> request = json.fromJson(line, Map.class);
            try {
                var tables = read((String) request.get("settings"), (String) request.get("namespace"));
                System.out.println(json.toJson(Map.of("result", tables)));
            } catch (Exception error) {
                System.out.println(json.toJson(Map.of("error", error.toString())));
            }
        }
        System.exit(0);
    }

    static Object read(String folder, String namespace) throws Exception {
        var settings = HBaseConfiguration.create();
        settings.addResource(new Path(folder, "hbase-site.xml"));
        Map<String, List<Map<String, String>>> tables = new TreeMap<>();
        try (var connection = ConnectionFactory.createConnection(settings)) {
            for (var name : connection.getAdmin().listTableNames(Pattern.compile(namespace + ":.*"))) {
                List<Map<String, String>> rows = new ArrayList<>();
                for (var result : connection.getTable(name).getScanner(new Scan())) {
                    Map<String, String> row = new LinkedHashMap<>(Map.of("_id", text(result.getRow())));
                    result.listCells().forEach(cell -> row.put(text(CellUtil.cloneQualifier(cell)), text(CellUtil.cloneValue(cell))));
                    rows.add(row);
                }
                tables.put(name.getQualifierAsString(), rows);
            }
        }
        return tables;
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
