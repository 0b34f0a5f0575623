import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;

import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Comparators;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.DeleteFileSet;

/**
 * Reads and maintains tables with Iceberg for Java. Each line of its input is a request in JSON, with a catalog's
 * properties, an action and tables; each line of its output is an answer.
 */
public class IcebergForJava {
    static final ObjectMapper JSON = new ObjectMapper();
    static final DateTimeFormatter TIME = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSSSSS");

    /** Without its native library, Hadoop starts a chmod for each file that it makes. */
    static class LocalFiles extends LocalFileSystem {
        LocalFiles() {
            super(new RawLocalFileSystem() {
                @Override
                public void setPermission(Path path, FsPermission permission) {}
            });
        }
    }

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Thread.currentThread().setContextClassLoader(LocalFiles.class.getClassLoader());
        var hadoop = new Configuration();
        hadoop.setClass("fs.file.impl", LocalFiles.class, FileSystem.class);
        for (String line; (line = input.readLine()) != null; ) {
            JsonNode request = JSON.readTree(line);
            Map<String, Object> answer = new HashMap<>();
            Map<String, String> properties = JSON.convertValue(request.get("catalog"), new TypeReference<>() {});
            try {
                Catalog catalog = CatalogUtil.buildIcebergCatalog("default", properties, hadoop);
                try (var closing = (AutoCloseable) catalog) {
                    for (JsonNode name : request.get("tables")) {
                        var identifier = TableIdentifier.of(name.asText().split("\\.", 2));
                        boolean exists = catalog.tableExists(identifier);
                        answer.put(name.asText(), exists ? act(request.get("action").asText(), catalog.loadTable(identifier)) : null);
                    }
                }
            } catch (Exception error) {
                error.printStackTrace();
                answer = Map.of("error", error.toString());
            }
            System.out.writeBytes(JSON.writeValueAsBytes(answer.containsKey("error") ? answer : Map.of("result", answer)));
            System.out.println();
        }
    }

    static Object act(String action, Table table) throws Exception {
        switch (action) {
            case "read":
                return read(table);
            case "compact":
                return compact(table);
            case "expire":
                table.expireSnapshots().expireOlderThan(Long.MAX_VALUE).retainLast(1).commit();
                return true;
            case "roll back":
                table.manageSnapshots().rollbackTo(table.currentSnapshot().parentId()).commit();
                return true;
            default:
                throw new IllegalArgumentException(action);
        }
    }

    static Object read(Table table) throws Exception {
        List<List<Object>> rows = new ArrayList<>();
        var columns = table.schema().columns().stream().map(column -> column.name()).toList();
        try (var records = IcebergGenerics.read(table).project(table.schema()).build()) {
            records.forEach(record -> rows.add(columns.stream().map(column -> text(record.getField(column))).toList()));
        }
        try (var tasks = table.newScan().includeColumnStats().planFiles()) {
            for (FileScanTask task : tasks) {
                checkMetadata(table, task);
            }
        }
        return Map.of("columns", columns, "rows", rows);
    }

    /** Queries skip a file by its partition and its bounds, so each of its rows must lie within them. */
    static void checkMetadata(Table table, FileScanTask task) throws Exception {
        var schema = table.schema();
        var file = task.file();
        var key = new PartitionKey(table.specs().get(file.specId()), schema);
        var partitions = Comparators.forType(task.spec().partitionType());
        var reader = Parquet.read(table.io().newInputFile(file.location())).project(schema);
        try (var records = reader.createReaderFunc(type -> GenericParquetReaders.buildReader(schema, type)).<Record>build()) {
            for (Record record : records) {
                var row = new InternalRecordWrapper(schema.asStruct()).wrap(record);
                key.partition(row);
                require(partitions.compare(key, file.partition()) == 0, record + " is not in " + file.partition());
                for (int index = 0; index < row.size(); index++) {
                    var column = schema.columns().get(index);
                    Object value = row.get(index, Object.class);
                    ByteBuffer lower = file.lowerBounds().get(column.fieldId());
                    ByteBuffer upper = file.upperBounds().get(column.fieldId());
                    var order = Comparators.<Object>forType(column.type().asPrimitiveType());
                    require(value != null || file.nullValueCounts().getOrDefault(column.fieldId(), 1L) > 0, record + " has an uncounted NULL");
                    require(value == null || lower == null || order.compare(Conversions.fromByteBuffer(column.type(), lower), value) <= 0
                        && order.compare(Conversions.fromByteBuffer(column.type(), upper), value) >= 0, record + " is out of bounds in " + column);
                }
            }
        }
    }

    static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalStateException(otherwise);
        }
    }

    /** Writes all rows anew, in the opposite order, so that none keeps its place. */
    static boolean compact(Table table) throws Exception {
        if (table.currentSnapshot() == null) {
            return false;
        }
        long snapshot = table.currentSnapshot().snapshotId();
        var rewrite = table.newRewrite().validateFromSnapshot(snapshot);
        var deletes = DeleteFileSet.create();
        List<DataFile> files = new ArrayList<>();
        try (var tasks = table.newScan().useSnapshot(snapshot).planFiles()) {
            tasks.forEach(task -> { files.add(task.file()); deletes.addAll(task.deletes()); });
        }
        Map<PartitionKey, List<Record>> partitions = new HashMap<>();
        try (var records = IcebergGenerics.read(table).useSnapshot(snapshot).project(table.schema()).build()) {
            for (Record record : records) {
                var key = new PartitionKey(table.spec(), table.schema());
                key.partition(new InternalRecordWrapper(table.schema().asStruct()).wrap(record));
                partitions.computeIfAbsent(key, any -> new ArrayList<>()).add(0, record);
            }
        }
        for (var partition : partitions.entrySet()) {
            var output = table.io().newOutputFile(table.locationProvider().newDataLocation("java-" + UUID.randomUUID() + ".parquet"));
            DataWriter<Record> writer = Parquet.writeData(output).forTable(table).withPartition(partition.getKey())
                .createWriterFunc(GenericParquetWriter::create).build();
            try (writer) {
                partition.getValue().forEach(writer::write);
            }
            rewrite.addFile(writer.toDataFile());
        }
        files.forEach(rewrite::deleteFile);
        deletes.forEach(rewrite::deleteFile);
        if (!files.isEmpty()) {
            rewrite.commit();
            table.rewriteManifests().clusterBy(file -> 0).commit();
        }
        return !files.isEmpty();
    }

    static Object text(Object value) {
        if (value instanceof BigDecimal decimal) {
            return decimal.toPlainString();
        } else if (value instanceof LocalDateTime time) {
            return TIME.format(time);
        } else if (value instanceof OffsetDateTime time) {
            return TIME.format(time.withOffsetSameInstant(ZoneOffset.UTC)) + "Z";
        } else if (value instanceof ByteBuffer bytes) {
            return HexFormat.of().formatHex(ByteBuffers.toByteArray(bytes));
        } else if (value instanceof Float || value instanceof Double) {
            double number = ((Number) value).doubleValue();
            return Double.isFinite(number) ? new BigDecimal(number).toPlainString() : value.toString();
        }
        return value == null ? null : value.toString();
    }
}
