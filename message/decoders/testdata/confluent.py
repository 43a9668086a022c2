"""Makes confluent.json: what Confluent's serializers write, and what a registry answers about it.

It needs confluent-kafka[avro,json,protobuf] and grpcio-tools from PyPI, and an empty registry:
python confluent.py http://localhost:8080/apis/ccompat/v7 > confluent.json

Schemas that are named by a GUID go to the package's mock, since few registries have GUIDs yet.
"""
import base64
import importlib
import json
import os
import site
import sys
import tempfile
import urllib.parse
import urllib.request
from decimal import Decimal

from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format
from grpc_tools import protoc

PROTOS = {
    "customer.proto": 'syntax = "proto3"; package crm; message Customer { string full_name = 1; }',
    "order.proto": """syntax = "proto3"; package shop; import "customer.proto"; import "google/protobuf/timestamp.proto";
        message Order { int64 order_id = 1; crm.Customer customer = 2; google.protobuf.Timestamp at = 3; bytes hash = 4; map<string, int32> stock = 5; }
        message Parcel { message Box { int32 grams = 1; } message Label { string text = 1; } repeated Box boxes = 1; }""",
    "price.proto": 'syntax = "proto3"; import "google/type/money.proto"; message Price { google.type.Money amount = 1; }',
}
ANY_OBJECT = json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", "title": "T", "type": "object"})
MONEY = {"type": "record", "name": "Money", "fields": [{"name": "value", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}}]}
ORDER = {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}, {"name": "total", "type": "Money"}]}

url = sys.argv[1]
real, mock = sr.SchemaRegistryClient({"url": url}), sr.SchemaRegistryClient.new_client({"url": "mock://"})
replies, cases = {}, []


def record(path):
    replies[path] = json.load(urllib.request.urlopen(url + path))
    for reference in replies[path].get("references") or []:
        record(f"/subjects/{urllib.parse.quote(reference['subject'], safe='')}/versions/{reference['version']}")


def add(name, kind, make, value, want, in_header=False, field=MessageField.VALUE):
    context = SerializationContext(name.replace(" ", "-"), field, [])
    conf = {"schema.id.serializer": sr.header_schema_id_serializer} if in_header else {}
    data = make(mock if in_header else real, {**conf, "subject.name.strategy": sr.topic_subject_name_strategy})(value, context)
    if in_header:
        stored = mock.get_latest_version(f"{context.topic}-{'key' if field == MessageField.KEY else 'value'}")
        replies[f"/schemas/guids/{stored.guid}"] = stored.schema.to_dict()
    else:
        record(f"/schemas/ids/{int.from_bytes(data[1:5], 'big')}")
    encode = lambda raw: base64.b64encode(raw).decode()
    headers = [{"name": header, "value": encode(raw)} for header, raw in context.headers]
    cases.append({"name": name, "format": kind, "isKey": field == MessageField.KEY, "data": encode(data), "headers": headers, "want": want})


def avro(schema):
    return lambda client, conf: AvroSerializer(client, schema, conf=conf)


def add_protobuf(name, kind, fields, **options):
    value = json_format.ParseDict(fields, kind())
    want = json_format.MessageToDict(value, always_print_fields_with_no_presence=True)
    add(name, "protobuf", lambda client, conf: ProtobufSerializer(kind, client, conf), value, want, **options)


real.register_schema("money", sr.Schema(json.dumps(MONEY), "AVRO"))
referring = sr.Schema(json.dumps(ORDER), "AVRO", [sr.SchemaReference("Money", "money", 1)])
add("avro with a reference", "avro", avro(referring), {"id": 7, "total": {"value": Decimal("12.75")}}, {"id": 7, "total": {"value": 12.75}})
add("avro bytes", "avro", avro('"bytes"'), b"\xff\x00", "/wA=")
add("avro key", "avro", avro('"string"'), "k1", "k1", field=MessageField.KEY)
add("avro key by header", "avro", avro('"long"'), 0, 0, in_header=True, field=MessageField.KEY)
for name, in_header in ("json", False), ("json by header", True):
    add(name, "json", lambda client, conf: JSONSerializer(ANY_OBJECT, client, conf=conf), {"a": [1]}, {"a": [1]}, in_header)

with tempfile.TemporaryDirectory() as folder:
    for path, text in PROTOS.items():
        with open(os.path.join(folder, path), "w") as file:
            file.write(text)
    includes = [folder, os.path.join(os.path.dirname(protoc.__file__), "_proto"), *site.getsitepackages()]
    protoc.main(["protoc", *(f"-I{each}" for each in includes), f"--python_out={folder}", *PROTOS])
    sys.path.append(folder)
    order, price = importlib.import_module("order_pb2"), importlib.import_module("price_pb2")
add_protobuf("protobuf with a reference", order.Order,
             {"orderId": "9007199254740993", "customer": {"fullName": "Zoë"}, "at": "2026-01-31T09:00:00.250Z", "hash": "/w==", "stock": {"a": 0}})
add_protobuf("protobuf with no field set", order.Order, {})
add_protobuf("protobuf second message", order.Parcel, {"boxes": [{"grams": -1}, {}]})
add_protobuf("protobuf nested message", order.Parcel.Label, {"text": "fragile"})
add_protobuf("protobuf by header", price.Price, {"amount": {"currencyCode": "EUR", "units": "5"}}, in_header=True)

lines = lambda items: ",\n".join(items)
print('{"replies": {\n%s\n}, "cases": [\n%s\n]}' % (lines(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in replies.items()), lines(map(json.dumps, cases))))
