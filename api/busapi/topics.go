package busapi

import (
	"context"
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

func (s *server) routeTopics() {
	rest.Register(s.router, forViewers(operation("GET "+busPath+"/topics", "listBusTopics", "List the declared topics")),
		func(ctx context.Context, _ *struct{}) (*rest.Body[[]bus.Topic], error) {
			topics, err := s.catalog.BusTopics(ctx)
			return &rest.Body[[]bus.Topic]{Body: topics}, err
		})
	rest.Register(s.router, forViewers(operation("GET "+topicPath, "getBusTopic", "Read a declared topic")),
		func(ctx context.Context, in *TopicID) (*rest.Body[bus.Topic], error) {
			topic, err := s.catalog.BusTopic(ctx, in.Topic)
			return &rest.Body[bus.Topic]{Body: topic}, err
		})
	rest.Register(s.router, takingDocument[bus.Topic](s, creating(operation("PUT "+topicPath, "putBusTopic", "Declare a topic, or replace it"))),
		func(ctx context.Context, in *struct {
			TopicID
			RawBody []byte
		},
		) (*putAnswer, error) {
			return answerPut(s.catalog.PutBusTopic(ctx, auth.CallerOf(ctx).Name, in.Topic, in.RawBody))
		})
	remove := operation("DELETE "+topicPath, "deleteBusTopic", "Delete a topic that nobody uses")
	remove.Errors = []int{http.StatusMethodNotAllowed}
	rest.Register(s.router, remove, func(ctx context.Context, in *TopicID) (*struct{}, error) {
		return nil, s.catalog.DeleteBusTopic(ctx, auth.CallerOf(ctx).Name, in.Topic)
	})
}
