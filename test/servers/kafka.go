package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"subfleet/db/embedded"
)

const kafkaProxies = 4

// Compiling only once, and quickly, halves the CPU that a short life takes.
var kafkaJVMForTests = []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

// KafkaBroker is one Apache Kafka node. URL and TLSURL take SASL PLAIN,
// SCRAM-SHA-256, SCRAM-SHA-512, and OAUTHBEARER with an unsigned JWT that has
// sub and exp. Topics are not created by using them. For kcat use PLAIN or
// OpenAddr: this Kafka refuses the SCRAM exchange of Debian's old librdkafka.
type KafkaBroker struct {
	*Broker
	// OpenURL needs no credentials.
	OpenURL, OpenAddr string
	// CertificateURL needs the client certificate and no SASL.
	CertificateURL string
	// DataDir has a folder of log segments for each partition.
	DataDir string
}

var sharedKafka shared[KafkaBroker]

// Kafka returns the shared Kafka.
func Kafka(t T) *KafkaBroker {
	t.Helper()
	return useBroker(t, &sharedKafka, NewKafka)
}

// NewKafka starts a Kafka, which takes seconds, and adds lines to its server.properties.
func NewKafka(t T, lines ...string) *KafkaBroker {
	t.Helper()
	return startKafka(t, kafkaJVMForTests, lines)
}

// NewKafkaForSpeed starts a Kafka with the JVM's optimising compiler, for benchmarks.
func NewKafkaForSpeed(t T) *KafkaBroker {
	t.Helper()
	return startKafka(t, []string{"-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"}, nil)
}

func startKafka(t T, jvmFlags, lines []string) *KafkaBroker {
	t.Helper()
	b, command := prepareKafka(t, jvmFlags, loopback(FreePort(t)), lines)
	b.Process = Run(t, command)
	return b
}

// prepareKafka formats a node's storage, and returns the command that starts it.
func prepareKafka(t T, jvmFlags []string, controller string, lines []string) (*KafkaBroker, Command) {
	t.Helper()
	jars := filepath.Join(embedded.CacheDir(), "kafka")
	if _, err := os.Stat(jars); err != nil {
		t.Fatalf("Kafka is not installed: run scripts/install.sh test")
	}
	b := &KafkaBroker{Broker: newBroker(t, "kafka", FreePort(t), "kafka", FreePort(t)), OpenAddr: loopback(FreePort(t))}
	b.OpenURL = "kafka://" + b.OpenAddr
	dir := Dir(t, "kafka")
	b.DataDir = filepath.Join(dir, "data")
	config := writeFile(t, dir, "server.properties", b.listeners(t, controller)+fmt.Sprintf(`
process.roles=broker,controller
node.id=1
log.dirs=data
num.network.threads=2
num.io.threads=4
background.threads=2
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
broker.heartbeat.interval.ms=500
ssl.keystore.type=PEM
ssl.keystore.location=%s
ssl.truststore.type=PEM
ssl.truststore.location=%s
listener.name.tls.ssl.client.auth=required
listener.name.certificate.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
%s
`, writeFile(t, dir, "keystore.pem", b.TLS.ServerKey.Text+b.TLS.ServerCert.Text), b.TLS.CA.File, strings.Join(lines, "\n")))

	java := Program(t, "java")
	jvm := slices.Concat(jvmFlags, []string{"-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-cp", filepath.Join(jars, "*"),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"})
	user := fmt.Sprintf("=[name=%s,password=%s]", Username, Password)
	format := exec.Command(java, slices.Concat(jvm, []string{
		"kafka.tools.StorageTool", "format", "--config", config, "--cluster-id", "c3ViZmxlZXQtdGVzdGluZw",
		"--add-scram", "SCRAM-SHA-256" + user, "--add-scram", "SCRAM-SHA-512" + user,
	})...)
	format.Dir = dir
	run(t, format)
	return b, Command{Path: java, Args: append(jvm, "kafka.Kafka", config), Dir: dir, Ready: "Kafka Server started"}
}

// listeners chooses the remaining ports, and returns the properties that describe them all.
func (b *KafkaBroker) listeners(t T, controller string) string {
	t.Helper()
	certificate := loopback(FreePort(t))
	b.CertificateURL = "kafka://" + certificate
	var bound, advertised, protocols []string
	var logins strings.Builder
	add := func(name, protocol, addr, advertise string) {
		bound = append(bound, name+"://"+addr)
		advertised = append(advertised, name+"://"+advertise)
		protocols = append(protocols, name+":"+protocol)
		if !strings.HasPrefix(protocol, "SASL") {
			return
		}
		for mechanism, module := range map[string]string{
			"plain":         fmt.Sprintf("plain.PlainLoginModule required user_%s=%q", Username, Password),
			"scram-sha-256": "scram.ScramLoginModule required",
			"scram-sha-512": "scram.ScramLoginModule required",
			"oauthbearer":   `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"`,
		} {
			fmt.Fprintf(&logins, "listener.name.%s.%s.sasl.jaas.config=org.apache.kafka.common.security.%s;\n",
				strings.ToLower(name), mechanism, strings.ReplaceAll(module, `\`, `\\`))
		}
	}
	add("CONTROLLER", "PLAINTEXT", controller, controller)
	add("OPEN", "PLAINTEXT", b.OpenAddr, b.OpenAddr)
	add("PASSWORD", "SASL_PLAINTEXT", b.Addr, b.Addr)
	add("TLS", "SASL_SSL", b.TLSAddr, b.TLSAddr)
	add("CERTIFICATE", "SSL", certificate, certificate)
	b.routes = make(chan route, kafkaProxies)
	for i := range kafkaProxies {
		route := route{proxy: loopback(FreePort(t)), listener: loopback(FreePort(t))}
		add(fmt.Sprint("PROXIED", i), "SASL_PLAINTEXT", route.listener, route.proxy)
		b.routes <- route
	}
	return fmt.Sprintf(`
listeners=%s
advertised.listeners=%s
listener.security.protocol.map=%s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%s
inter.broker.listener.name=OPEN
%s`, strings.Join(bound, ","), strings.Join(advertised, ","), strings.Join(protocols, ","), controller, &logins)
}
