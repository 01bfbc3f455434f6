//go:build !amd64 || race

package scan

func ascending(list []int32) bool { return ascendingPortable(list) }

func finite[T Float](list []T) bool { return finitePortable(list) }
