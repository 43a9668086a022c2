package shaping

import (
	"errors"

	"subfleet/handlers"
)

// Refused is the preview of a message that the named kind of handler could not shape.
func Refused(kind string, err error) handlers.Preview {
	preview := handlers.Preview{Result: Rejection(kind, err)}
	if failure, named := errors.AsType[*Error](err); named {
		preview.Setting = failure.Setting
	}
	return preview
}
