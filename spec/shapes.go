package spec

import "subfleet/internal/setting"

// SubscriberShape declares the top level of a subscriber.
func SubscriberShape() *setting.Shape { return setting.ShapeOf(&subscriberFields{}) }

// ConfigurationShape declares what a configuration has besides the settings that subscribers inherit.
func ConfigurationShape() *setting.Shape {
	return setting.ShapeOf(&struct {
		identity
		sharing
	}{})
}
