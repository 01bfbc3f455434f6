package job

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Report is the outcome of a job. Its JSON is a contract, which
// docs/command.md spells out: fields may be added, and never changed.
type Report struct {
	Version   string   `json:"version"`
	Ranks     int      `json:"ranks"`
	Precision int      `json:"precision"`
	Fold      bool     `json:"fold"`
	Batch     int      `json:"batch"`
	Bias      *float64 `json:"bias"`
	Cap       *float64 `json:"cap"`
	Resumed   bool     `json:"resumed"`
	Truth     *string  `json:"truth"`

	Inputs     int `json:"inputs"`
	Neurons    int `json:"neurons"`
	Layers     int `json:"layers"`
	Edges      int `json:"edges"`
	Categories int `json:"categories"`

	LoadSeconds    float64  `json:"load_seconds"`
	PrepareSeconds float64  `json:"prepare_seconds"`
	InferSeconds   float64  `json:"infer_seconds"`
	EdgesPerSecond *float64 `json:"edges_per_second"`

	Stages []Stage `json:"stages"`

	// FasterStages is a value of --stages that the plan's model expects to be PredictedSpeedup times as fast.
	FasterStages     *int     `json:"faster_stages"`
	PredictedSpeedup *float64 `json:"predicted_speedup"`

	Route

	// ResumedRows counts the inputs whose results came from a checkpoint.
	ResumedRows int `json:"resumed_rows"`

	// Accuracy is the share of the inputs whose best class is their label.
	Accuracy *float64 `json:"accuracy"`
	// Expect says whether the outputs match the expected ones, and WorstError is their greatest difference.
	Expect     *string  `json:"expect"`
	WorstError *float64 `json:"worst_error"`
	// These take the place of Accuracy where a row may have several labels.
	PrecisionAt1 *float64 `json:"precision_at_1"`
	PrecisionAt3 *float64 `json:"precision_at_3"`
	PrecisionAt5 *float64 `json:"precision_at_5"`

	// Outputs is the width of the last layer, and Right the number of inputs that got their label.
	Outputs int `json:"-"`
	Right   int `json:"-"`
	// Classifier says that the outputs are the scores of classes, so that Categories means little.
	Classifier bool `json:"-"`
	// Mismatch says how the outputs differ from the expected ones, if they do.
	Mismatch string `json:"-"`
	// Difference says how the categories differ from the truth, if they do.
	Difference string `json:"-"`
}

// A Stage is one rank's part of a [Report].
type Stage struct {
	Rank          int      `json:"rank"`
	Host          string   `json:"host"`
	Copy          int      `json:"copy"`
	Device        string   `json:"device"`
	Kernels       []string `json:"kernels"`
	FirstLayer    int      `json:"first_layer"`
	LastLayer     int      `json:"last_layer"`
	LiveRows      int      `json:"live_rows"`
	BusySeconds   float64  `json:"busy_seconds"`
	KernelSeconds float64  `json:"kernel_seconds"`
	MemoryBytes   int64    `json:"memory_bytes"`
	Handover      string   `json:"handover"`
	Choices       []Choice `json:"choices,omitempty"`
}

// A Choice is a [pipeline.Choice].
type Choice struct {
	Kernel string `json:"kernel"`
	Layers int    `json:"layers"`
	Timed  bool   `json:"timed"`
}

func newReport[T sparse.Float](opened pipeline.Report, run timedRun, inputs int, load, prepare time.Duration) *Report {
	r := &Report{
		Ranks: opened.Ranks, Precision: 8 * raw.Size[T](), Batch: opened.Batch,
		Inputs: inputs, Neurons: opened.In, Outputs: opened.Out, Layers: opened.Layers, Edges: opened.Edges,
		LoadSeconds: load.Seconds(), PrepareSeconds: prepare.Seconds(), InferSeconds: run.elapsed.Seconds(),
		EdgesPerSecond: new(float64(inputs) * float64(opened.Edges) / max(run.elapsed, 1).Seconds()),
	}
	if opened.FasterStages > 0 {
		r.FasterStages, r.PredictedSpeedup = &opened.FasterStages, &opened.Speedup
	}
	if !math.IsNaN(opened.Bias) {
		r.Bias = &opened.Bias
	}
	if opened.Cap > 0 && !math.IsInf(opened.Cap, 1) {
		r.Cap = &opened.Cap
	}
	for _, s := range run.stages {
		var choices []Choice
		for _, c := range s.Choices {
			choices = append(choices, Choice(c))
		}
		r.Stages = append(r.Stages, Stage{
			Rank: s.Rank, Host: s.Host, Copy: s.Copy, Device: s.Device, Kernels: s.Kernels,
			FirstLayer: s.First + 1, LastLayer: s.End, LiveRows: s.Rows,
			BusySeconds: s.Busy.Seconds(), KernelSeconds: s.Kernel.Seconds(), MemoryBytes: s.Memory, Handover: s.Handover, Choices: choices,
		})
	}
	return r
}

// judge compares the categories with the truth. Both ascend.
func (r *Report) judge(categories, truth []int) {
	var faults []string
	if missing := without(truth, categories); len(missing) > 0 {
		faults = append(faults, fmt.Sprintf("%d of its %d are missing (%s)", len(missing), len(truth), someRows(missing)))
	}
	if extra := without(categories, truth); len(extra) > 0 {
		faults = append(faults, fmt.Sprintf("%d of the %d found are not in it (%s)", len(extra), len(categories), someRows(extra)))
	}
	r.Truth, r.Difference = new("match"), strings.Join(faults, ", and ")
	if len(faults) > 0 {
		r.Truth = new("differ")
	}
}

func without(rows, others []int) []int {
	return slices.DeleteFunc(slices.Clone(rows), func(row int) bool {
		_, found := slices.BinarySearch(others, row)
		return found
	})
}

// someRows lists the first few rows, 1-based as the files have them.
func someRows(rows []int) string {
	const most = 5
	var numbers []string
	for _, row := range rows[:min(len(rows), most)] {
		numbers = append(numbers, fmt.Sprint(row+1))
	}
	if len(rows) > most {
		numbers = append(numbers, "...")
	}
	if len(rows) == 1 {
		return "row " + numbers[0]
	}
	return "rows " + strings.Join(numbers, ", ")
}
