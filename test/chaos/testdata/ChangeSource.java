import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's PostgreSQL connector, and writes each event to Kafka in three forms, to the
 * topics wrapped.TABLE, bare.TABLE and avro.TABLE. The first argument is Kafka's address, and the
 * others are the connector's settings as name=value. Each Avro schema goes to a file named by its id.
 */
public class ChangeSource {
  interface Format {
    byte[] write(Schema schema, Object value);
  }

  public static void main(String[] args) {
    var settings = new Properties();
    for (int i = 1; i < args.length; i++) {
      var pair = args[i].split("=", 2);
      settings.put(pair[0], pair[1]);
    }
    var producer = new KafkaProducer<>(
        Map.<String, Object>of("bootstrap.servers", args[0]), new ByteArraySerializer(), new ByteArraySerializer());
    Map<String, Format> formats = Map.of("wrapped", json(true), "bare", json(false), "avro", ChangeSource::avro);
    DebeziumEngine.create(Connect.class).using(settings).notifying((events, committer) -> {
      for (var event : events) {
        SourceRecord record = event.value();
        var table = record.topic().substring(record.topic().lastIndexOf('.'));
        formats.forEach((name, format) -> producer.send(new ProducerRecord<>(name + table,
            record.key() == null ? null : format.write(record.keySchema(), record.key()),
            record.value() == null ? null : format.write(record.valueSchema(), record.value()))));
        committer.markProcessed(event);
      }
      producer.flush();
      committer.markBatchFinished();
    }).build().run();
  }

  static Format json(boolean wrapped) {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", wrapped), false);
    return (schema, value) -> converter.fromConnectData("", schema, value);
  }

  static final AvroData avroData = new AvroData(100);
  static final Map<org.apache.avro.Schema, Integer> ids = new HashMap<>();

  static byte[] avro(Schema schema, Object value) {
    try {
      var avroSchema = avroData.fromConnectSchema(schema);
      if (ids.putIfAbsent(avroSchema, ids.size() + 1) == null) {
        Files.writeString(Path.of(ids.size() + ".avsc"), avroSchema.toString());
      }
      var out = new ByteArrayOutputStream();
      out.write(ByteBuffer.allocate(5).put((byte) 0).putInt(ids.get(avroSchema)).array());
      new GenericDatumWriter<>(avroSchema).write(
          avroData.fromConnectData(schema, value), EncoderFactory.get().directBinaryEncoder(out, null));
      return out.toByteArray();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
