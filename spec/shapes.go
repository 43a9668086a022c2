package spec

import (
	"slices"

	"subfleet/internal/setting"
)

// SubscriberShape declares the top level of a subscriber.
func SubscriberShape() *setting.Shape { return setting.ShapeOf(&subscriberFields{}) }

// SharedNames are the settings of a subscribeTopic by which subscribers divide messages among them.
func SharedNames() []string { return slices.Clone(sharedNames) }

// ConfigurationShape declares what a configuration has besides the settings that subscribers inherit.
func ConfigurationShape() *setting.Shape {
	return setting.ShapeOf(&struct {
		identity
		sharing
	}{})
}
