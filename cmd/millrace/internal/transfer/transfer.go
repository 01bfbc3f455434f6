// Package transfer measures how fast rows reach a device, leave it, and pass
// from one rank's device to the next's. It runs jobs whose layers do next to no
// arithmetic, so the rates include all that a pipeline pays: staging through
// pinned memory, the bus, tiling, and the data channel.
package transfer

import (
	"cmp"
	"context"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/ranks/devices"
)

// A Config says what to measure. Sizes double from MinBytes.
type Config struct{ MinBytes, MaxBytes, Iterations int }

// A Report is the result. Its JSON is that of "millrace bench transfer --json".
type Report struct {
	Benchmark string   `json:"benchmark"`
	Devices   []string `json:"devices"` // by rank
	Rows      []Rates  `json:"rows"`
}

// Rates are those of the slowest rank, with all ranks at work, in 10⁹ bytes a second.
type Rates struct {
	Bytes        int     `json:"bytes"`
	HostToDevice float64 `json:"host_to_device_gb_per_second"`
	DeviceToHost float64 `json:"device_to_host_gb_per_second"`
	// StageToStage is through the host. It is zero, and left out, where there is one rank.
	StageToStage float64 `json:"stage_to_stage_gb_per_second,omitzero"`
	// DeviceToDevice is the same through links. Where those can't be had, WhyHost says why.
	DeviceToDevice float64 `json:"device_to_device_gb_per_second,omitzero"`
	WhyHost        string  `json:"why_host,omitzero"`
}

// Run measures a GPU on each rank. Every rank calls it, and gets the report.
func Run(ctx context.Context, group *collectives.Group, config Config) (report *Report, err error) {
	all, err := devices.Gather(ctx, group, devices.Required)
	if err != nil {
		return nil, err
	}
	device, err := devices.OpenGPU[float32](ctx, group, all)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, device.Close()) }()
	m, err := newMeter(group, device)
	if err != nil {
		return nil, err
	}
	report = &Report{Benchmark: "transfer"}
	if report.Devices, err = collectives.AllGatherValues(ctx, group.Key("transfer devices"), device.Info().Name); err != nil {
		return nil, err
	}
	inRows := func(bytes int) int { return (bytes + RowBytes - 1) / RowBytes }
	for rows := inRows(config.MinBytes); rows <= inRows(config.MaxBytes); rows *= 2 {
		rates, err := m.measure(ctx, rows, config.Iterations)
		if err != nil {
			return nil, err
		}
		report.Rows = append(report.Rows, rates)
	}
	return report, nil
}
