// Makes java-avro.jsonl: values that Java's Avro writes, and what its reader makes of them.
// With Avro 1.12 and its dependencies in lib: java -cp 'lib/*' JavaAvro.java > java-avro.jsonl
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.math.*;
import java.nio.ByteBuffer;
import java.time.*;
import java.time.format.DateTimeFormatter;
import java.util.*;
import org.apache.avro.*;
import org.apache.avro.data.TimeConversions.*;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;
import org.apache.avro.message.BinaryMessageEncoder;

public class JavaAvro {
  static final String[] SCHEMAS = {
    "{'type':'record','name':'Value','namespace':'my-shop.public.2024-orders','fields':[{'name':'order id','type':'long'},{'name':'größe','type':'string'}]}",
    "{'type':'record','name':'R','fields':[{'name':'n','type':'int','default':'0'},{'name':'u','type':['string','null'],'default':null}]}",
    "{'type':'record','name':'R','fields':[{'name':'a','type':{'type':'bytes','logicalType':'decimal','scale':2}},"
        + "{'name':'b','type':{'type':'bytes','logicalType':'decimal','precision':2,'scale':5}},{'name':'c','type':{'type':'string','logicalType':'date'}},"
        + "{'name':'d','type':{'type':'fixed','name':'F','size':2,'logicalType':'decimal','precision':9}},{'name':'e','type':{'type':'long','logicalType':'own'}}]}",
    "{'type':'error','name':'a.Node','fields':[{'name':'next','type':['null','Node']},{'name':'kind','type':{'type':'enum','name':'Kind','namespace':'','symbols':['x-1','Y']}},{'name':'empty','type':{'type':'record','name':'E','fields':[]}}]}",
    "{'type':'array','items':['null',{'type':'record','name':'a.Made','fields':[{'name':'id','type':'int'}]},{'type':'record','name':'a.Gone','fields':[{'name':'id','type':'int'}]},{'type':'enum','name':'a.Mood','symbols':['OK']}]}",
    "{'type':'map','values':{'type':'array','items':['boolean','float','double','bytes',{'type':'fixed','name':'F','size':3}]}}",
    "{'type':'record','name':'R','fields':[{'name':'money','type':{'type':'bytes','logicalType':'decimal','precision':38,'scale':9}},"
        + "{'name':'fixed','type':{'type':'fixed','name':'F','size':8,'logicalType':'decimal','precision':18,'scale':4}},"
        + "{'name':'big','type':{'type':'bytes','logicalType':'big-decimal'}},{'name':'uuid','type':{'type':'fixed','name':'U','size':16,'logicalType':'uuid'}},"
        + "{'name':'day','type':{'type':'int','logicalType':'date'}},{'name':'time','type':{'type':'long','logicalType':'time-micros'}},"
        + "{'name':'ms','type':{'type':'long','logicalType':'timestamp-millis'}},{'name':'us','type':{'type':'long','logicalType':'timestamp-micros'}},"
        + "{'name':'local','type':{'type':'long','logicalType':'local-timestamp-micros'}}]}",
  };
  static final Random RANDOM = new Random(1);
  static final GenericData MODEL = new GenericData();

  public static void main(String[] args) throws Exception {
    for (Conversion<?> c : List.of(new Conversions.DecimalConversion(), new Conversions.BigDecimalConversion(), new Conversions.UUIDConversion(), new DateConversion(),
        new TimeMicrosConversion(), new TimestampMillisConversion(), new TimestampMicrosConversion(), new LocalTimestampMicrosConversion())) {
      MODEL.addLogicalTypeConversion(c);
    }
    ObjectMapper json = new ObjectMapper().enable(JsonGenerator.Feature.WRITE_BIGDECIMAL_AS_PLAIN).enable(JsonGenerator.Feature.ESCAPE_NON_ASCII);
    for (String quoted : SCHEMAS) {
      String text = quoted.replace('\'', '"');
      Schema schema = new Schema.Parser(NameValidator.NO_VALIDATION).setValidateDefaults(false).parse(text);
      List<Object> values = new ArrayList<>();
      for (int i = 0; i < 4; i++) {
        Object value = random(schema);
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        // The blocking encoder writes arrays and maps with negative counts.
        Encoder encoder = i % 2 == 0 ? EncoderFactory.get().binaryEncoder(out, null) : EncoderFactory.get().blockingBinaryEncoder(out, null);
        new GenericDatumWriter<>(schema, MODEL).write(value, encoder);
        encoder.flush();
        Object read = new GenericDatumReader<>(schema, schema, MODEL).read(null, DecoderFactory.get().binaryDecoder(out.toByteArray(), null));
        byte[] data = i < 3 ? out.toByteArray() : plainBytes(new BinaryMessageEncoder<>(MODEL, schema).encode(value));
        values.add(new TreeMap<>(Map.of("data", data, "read", plain(schema, read))));
      }
      System.out.println(json.writeValueAsString(new TreeMap<>(Map.of("schema", text, "values", values))));
    }
  }

  static byte[] bytes(int size) {
    byte[] bytes = new byte[size];
    RANDOM.nextBytes(bytes);
    return bytes;
  }

  static byte[] plainBytes(ByteBuffer buffer) {
    return Arrays.copyOfRange(buffer.array(), buffer.position(), buffer.limit());
  }

  static Object random(Schema s) {
    Instant moment = Instant.ofEpochSecond(RANDOM.nextInt(), RANDOM.nextInt(1_000_000) * 1000);
    switch (s.getLogicalType() == null ? "" : s.getLogicalType().getName()) {
      case "decimal": return new BigDecimal(new BigInteger(bytes(s.getType() == Schema.Type.FIXED ? 1 + RANDOM.nextInt(3) : 15)), ((LogicalTypes.Decimal) s.getLogicalType()).getScale());
      case "big-decimal": return new BigDecimal(new BigInteger(bytes(12)), RANDOM.nextInt(40));
      case "uuid": return new UUID(RANDOM.nextLong(), RANDOM.nextLong());
      case "date": return LocalDate.ofInstant(moment, ZoneOffset.UTC);
      case "time-micros": return LocalTime.ofInstant(moment, ZoneOffset.UTC);
      case "timestamp-millis", "timestamp-micros": return moment;
      case "local-timestamp-micros": return LocalDateTime.ofInstant(moment, ZoneOffset.UTC);
    }
    switch (s.getType()) {
      case RECORD:
        GenericRecord record = new GenericData.Record(s);
        s.getFields().forEach(field -> record.put(field.pos(), random(field.schema())));
        return record;
      case ARRAY: return Arrays.asList(random(s.getElementType()), random(s.getElementType()), random(s.getElementType()));
      case MAP: return new TreeMap<>(Map.of("b", random(s.getValueType()), "a\n", random(s.getValueType()))).descendingMap();
      case UNION: return random(s.getTypes().get(RANDOM.nextInt(s.getTypes().size())));
      case ENUM: return new GenericData.EnumSymbol(s, s.getEnumSymbols().get(RANDOM.nextInt(s.getEnumSymbols().size())));
      case FIXED: return new GenericData.Fixed(s, bytes(s.getFixedSize()));
      case BYTES: return ByteBuffer.wrap(bytes(RANDOM.nextInt(4)));
      case STRING: return "\"é😀\0" + RANDOM.nextInt(10);
      case INT: return RANDOM.nextInt();
      case LONG: return RANDOM.nextLong();
      case FLOAT: return RANDOM.nextFloat();
      case DOUBLE: return RANDOM.nextDouble();
      case BOOLEAN: return RANDOM.nextBoolean();
      default: return null;
    }
  }

  // This is the table of docs/decoders.md.
  static Object plain(Schema s, Object value) {
    if (s.getType() == Schema.Type.UNION) {
      Schema branch = s.getTypes().get(MODEL.resolveUnion(s, value));
      Set<Schema.Type> named = Set.of(Schema.Type.RECORD, Schema.Type.ENUM, Schema.Type.FIXED);
      Object inner = plain(branch, value);
      if (!named.contains(branch.getType()) || s.getTypes().stream().filter(b -> named.contains(b.getType())).count() < 2) return inner;
      Map<Object, Object> typed = new TreeMap<>(inner instanceof Map<?, ?> fields ? fields : Map.of("value", inner));
      typed.put("@type", branch.getFullName());
      return typed;
    }
    Map<String, Object> members = new TreeMap<>();
    if (value instanceof GenericRecord record) {
      s.getFields().forEach(field -> members.put(field.name(), plain(field.schema(), record.get(field.pos()))));
      return members;
    }
    if (value instanceof Map<?, ?> map) {
      map.forEach((name, inner) -> members.put(name.toString(), plain(s.getValueType(), inner)));
      return members;
    }
    if (value instanceof List<?> list) return list.stream().map(item -> plain(s.getElementType(), item)).toList();
    if (value instanceof ByteBuffer buffer) return plainBytes(buffer);
    if (value instanceof GenericFixed fixed) return fixed.bytes();
    if (value instanceof LocalDate day) return day + "T00:00:00Z";
    if (value instanceof LocalTime time) return DateTimeFormatter.ISO_LOCAL_TIME.format(time);
    if (value instanceof LocalDateTime local) return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(local);
    if (value instanceof Instant moment) return DateTimeFormatter.ISO_OFFSET_DATE_TIME.format(moment.atOffset(ZoneOffset.UTC));
    return value == null || value instanceof Number || value instanceof Boolean ? value : value.toString();
  }
}
