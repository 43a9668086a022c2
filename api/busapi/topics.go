package busapi

import (
	"context"
	"fmt"
	"net/http"

	"subfleet/api/auth"
	"subfleet/api/rest"
	"subfleet/bus"
)

const topicPath = busPath + "/topics/{topic}"

// TopicID is the topic in a path.
type TopicID struct {
	Topic string `path:"topic" doc:"The topic's id."`
}

type oneTopic struct {
	ETag string `header:"ETag" doc:"For If-Match."`
	Body bus.Topic
}

func (s *server) routeTopics() {
	rest.Register(s.router, forViewers(operation("GET "+busPath+"/topics", "listBusTopics", "List the declared topics")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]bus.Topic], error) {
			topics, err := s.catalog.BusTopics(ctx)
			return &rest.Body[[]bus.Topic]{Body: topics}, err
		})
	rest.Register(s.router, forViewers(operation("GET "+topicPath, "getBusTopic", "Read a declared topic")),
		func(ctx context.Context, in *TopicID) (*oneTopic, error) {
			topic, err := s.catalog.BusTopic(ctx, in.Topic)
			return &oneTopic{ETag: fmt.Sprintf(`"%d"`, topic.Revision()), Body: topic}, err
		})
	put := creating(operation("PUT "+topicPath, "putBusTopic", "Declare a topic, or replace it"))
	put.Errors = append(put.Errors, http.StatusPreconditionFailed)
	rest.Register(s.router, takingDocument[bus.Topic](s, put),
		func(ctx context.Context, in *struct {
			TopicID
			rest.Guard
			RawBody []byte
		},
		) (*putAnswer, error) {
			return answerPut(s.catalog.PutBusTopic(ctx, auth.CallerOf(ctx).Name, in.Topic, in.RawBody, in.Revisions()))
		})
	remove := operation("DELETE "+topicPath, "deleteBusTopic", "Delete a topic that no client uses")
	remove.Errors = []int{http.StatusMethodNotAllowed, http.StatusPreconditionFailed}
	rest.Register(s.router, remove, func(ctx context.Context, in *struct {
		TopicID
		rest.Guard
	},
	) (*struct{}, error) {
		return nil, s.catalog.DeleteBusTopic(ctx, auth.CallerOf(ctx).Name, in.Topic, in.Revisions())
	})
}
