package des

import (
	"cmp"
	"fmt"

	"subfleet/internal/setting"
)

// dataSource is the content of a data source's file.
type dataSource struct {
	MessageType     string `json:"messageType" required:"true"`
	WindowSize      int64  `json:"windowSize" required:"true" min:"1" max:"31622400000"`
	BrokerInstances string `json:"brokerInstances" default:"127.0.0.1:19004"`
	TopicName       string `json:"topicName"`
	// These have no effect: Kafka needs no ZooKeeper, and JSON no type repository.
	ZookeeperInstances string `json:"zookeeperInstances"`
	RepositoryRoot     string `json:"repositoryRoot"`
}

type undeployment struct {
	MessageType string `json:"messageType" required:"true"`
}

func (d *dataSource) topic() string { return cmp.Or(d.TopicName, d.MessageType) }

// Check implements setting.Checker.
func (d *dataSource) Check() (problems setting.Problems) {
	if !kafkaTopic.MatchString(d.topic()) {
		problems.Add("topicName", "Kafka does not take %q as a topic", setting.Shorten(d.topic()))
	}
	return problems
}

func (d *dataSource) config() object {
	return object{
		"factory": object{"id": "kafka"},
		"brokerConfig": object{
			"brokerConnection": object{"urls": kafkaURLs(d.BrokerInstances)},
			"subscribeTopic":   object{"topics": []string{d.topic()}},
		},
		"handler":  object{"window": object{"size": fmt.Sprint(d.WindowSize, "ms")}},
		"delivery": object{"ordering": "strict"},
	}
}
