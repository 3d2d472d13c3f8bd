import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/**
 * Reads data in Confluent's wire format with Apache Avro, and prints each in Avro's JSON encoding.
 * Its arguments are the registry's address and a file with a line of base64 for each datum.
 */
public class ReadAvro {
    public static void main(String[] args) throws Exception {
        for (String line : Files.readAllLines(Path.of(args[1]))) {
            ByteBuffer data = ByteBuffer.wrap(Base64.getDecoder().decode(line));
            if (data.get() != 0) {
                throw new IllegalArgumentException("no magic byte: " + line);
            }
            URI address = URI.create(args[0] + "/schemas/ids/" + data.getInt());
            Schema schema = new Schema.Parser().parse(new ObjectMapper().readTree(address.toURL()).get("schema").asText());

            BinaryDecoder decoder = DecoderFactory.get().binaryDecoder(data.array(), data.position(), data.remaining(), null);
            Object datum = new GenericDatumReader<>(schema).read(null, decoder);
            if (!decoder.isEnd()) {
                throw new IllegalArgumentException("bytes follow the datum: " + line);
            }

            ByteArrayOutputStream json = new ByteArrayOutputStream();
            Encoder encoder = EncoderFactory.get().jsonEncoder(schema, json);
            new GenericDatumWriter<>(schema).write(datum, encoder);
            encoder.flush();
            json.write('\n');
            json.writeTo(System.out);
        }
        System.out.flush();
    }
}
