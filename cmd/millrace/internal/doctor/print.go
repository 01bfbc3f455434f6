package doctor

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
)

// String lays the report out for people.
func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "rank\thost\tMPI\tthread level\tCPUs\tthreads\tkernel\tGPU")
	for rank, share := range r.shares() {
		seen, device := r.Ranks[rank], share.gpu.Device
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%d\t%s\t%s\n", rank, seen.Host.Name,
			orNone(seen.MPI.Version), orNone(seen.MPI.ThreadLevel), runs(seen.Cores.CPUs), share.threads, seen.Kernel,
			orNone(strings.TrimSpace(device.Name+" "+device.UUID)))
	}
	fmt.Fprintln(table)
	fmt.Fprintf(table, "build\t%s\n", list(r.group(func(r Rank) string { return r.Build })))
	fmt.Fprintf(table, "launcher\t%s\n", list(r.group(func(r Rank) string { return orNone(r.Launcher) })))
	fmt.Fprintf(table, "library\t%s\n", list(r.group(func(r Rank) string { return orNone(r.MPI.Path) })))
	fmt.Fprintf(table, "workarounds\t%s\n", list(r.group(func(r Rank) string { return orNone(strings.Join(r.Workarounds, " ")) })))
	if len(r.Ranks) > 1 {
		fmt.Fprintf(table, "transport\t%s\n", list(r.group(func(r Rank) string { return r.Transport })))
		fmt.Fprintf(table, "ring\tok, %.1f µs a hop\n", r.Hop.Seconds()*1e6)
		fmt.Fprintf(table, "allreduce\tok, %.1f µs for 1 MiB\n", r.AllReduce.Seconds()*1e6)
	}
	fmt.Fprintln(table)

	findings := r.Findings()
	for _, f := range findings {
		label := "warning"
		if f.Fatal {
			label = "error"
		}
		fmt.Fprintf(table, "%s:\t%s\n  fix:\t%s\n", label, f.What, f.Fix)
	}
	if len(findings) == 0 {
		fmt.Fprintln(table, "Nothing is wrong.")
	}
	table.Flush()
	return text.String()
}

func orNone(text string) string { return cmp.Or(text, "none") }

func ranksText(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + runs(ranks)
	}
	return "ranks " + runs(ranks)
}

// runs writes ascending numbers as taskset does: "0-3,8".
func runs(numbers []int) string {
	var text []byte
	for i, n := range numbers {
		follows := i > 0 && numbers[i-1] == n-1
		switch {
		case follows && i+1 < len(numbers) && numbers[i+1] == n+1:
			continue
		case follows:
			text = append(text, '-')
		case i > 0:
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(n), 10)
	}
	return string(text)
}
