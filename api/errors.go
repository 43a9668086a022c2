package api

import "subfleet/api/rest"

func translate(error) *rest.Error { return nil }
