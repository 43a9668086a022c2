package spec

import (
	"sync"

	kinds "subfleet/handlers/registry"
	"subfleet/internal/setting"
)

// Nothing tells a token that is typed into an expression from other text. So the
// expressions for the places where tokens go are private: only their editors see them.

// privatePaths are those of the private settings in a config.
var privatePaths = sync.OnceValue(func() (paths []string) {
	for _, kind := range kinds.All {
		for _, field := range setting.ShapeOf(kind.NewConfig()).Fields {
			if field.Private {
				paths = append(paths, "handler."+kind.Name+"."+field.Name)
			}
		}
	}
	return paths
})

// hidePrivate masks, in place, the private settings of a value that lies at path
// in a subscriber or a config. The names of a map's members stay.
func hidePrivate(value any, path string) any {
	if path == "config" {
		path = ""
	}
	isPrivate, leadsThere := false, path == ""
	for _, private := range privatePaths() {
		_, inside := below(path, private)
		_, above := below(private, path)
		isPrivate, leadsThere = isPrivate || inside, leadsThere || above
	}
	members, isObject := value.(object)
	switch {
	case isObject && (isPrivate || leadsThere):
		for name, member := range members {
			members[name] = hidePrivate(member, setting.Join(path, name))
		}
	case isPrivate && value != nil:
		return setting.Mask
	}
	return value
}
