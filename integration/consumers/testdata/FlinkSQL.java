import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.CloseableIterator;

/** Runs a SQL script on a Flink in this process, and prints the rows with which each of its queries ends. */
public class FlinkSQL {
    public static void main(String[] args) throws Exception {
        Configuration settings = new Configuration();
        for (String host : new String[] {
            "jobmanager.bind-host", "jobmanager.rpc.address", "taskmanager.bind-host", "taskmanager.host",
            "rest.bind-address", "rest.address",
        }) {
            settings.setString(host, "127.0.0.1");
        }
        settings.setString("parallelism.default", "2");
        TableEnvironment tables = TableEnvironment.create(
            EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());

        for (String statement : Files.readString(Path.of(args[0])).strip().split(";\\s*")) {
            if (statement.startsWith("SET ")) {
                // SET is the SQL client's own statement.
                String[] quoted = statement.split("'");
                tables.getConfig().set(quoted[1], quoted[3]);
            } else if (statement.startsWith("SELECT ")) {
                try (CloseableIterator<Row> changes = tables.executeSql(statement).collect()) {
                    printOutcome(changes);
                }
            } else {
                tables.executeSql(statement);
            }
        }
        System.exit(0);
    }

    /** Prints a row as often as it was added and not retracted, and marks one that was retracted too often. */
    static void printOutcome(CloseableIterator<Row> changes) {
        Map<String, Integer> counts = new TreeMap<>();
        changes.forEachRemaining(change -> {
            StringJoiner row = new StringJoiner("|");
            for (int i = 0; i < change.getArity(); i++) {
                row.add(change.getField(i) == null ? "NULL" : change.getField(i).toString());
            }
            boolean added = change.getKind() == RowKind.INSERT || change.getKind() == RowKind.UPDATE_AFTER;
            counts.merge(row.toString(), added ? 1 : -1, Integer::sum);
        });
        counts.forEach((row, count) -> System.out.print(((count < 0 ? "retracted " : "") + row + "\n").repeat(Math.abs(count))));
    }
}
