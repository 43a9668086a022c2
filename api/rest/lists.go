package rest

// Convert maps a list. It never returns nil, so that an empty list is [] in JSON.
func Convert[From, To any](items []From, one func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = one(item)
	}
	return converted
}
