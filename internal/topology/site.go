package topology

import "context"

// A Site is where a rank runs.
type Site struct {
	Host Host
	// Cores is how many the ranks of the host have between them.
	Cores float64
}

// SitesOf returns the site of each rank.
func SitesOf[GPU any](all []Inventory[GPU]) []Site {
	type onHost struct {
		host Host
		cpu  int
	}
	seen, cores := map[onHost]bool{}, map[Host]float64{}
	for _, inv := range all {
		for _, cpu := range inv.Cores.CPUs {
			if at := (onHost{inv.Host, cpu}); !seen[at] {
				seen[at] = true
				cores[inv.Host]++
			}
		}
	}
	sites := make([]Site, len(all))
	for rank, inv := range all {
		sites[rank] = Site{inv.Host, max(cores[inv.Host], 1)}
	}
	return sites
}

type sitesKey struct{}

// WithSites passes on what the inventories of a group showed, so that the pipeline on
// that group need not gather them again. Only rank 0 needs the sites themselves.
func WithSites(ctx context.Context, sites []Site) context.Context {
	return context.WithValue(ctx, sitesKey{}, sites)
}

// SitesFrom returns what [WithSites] was given, if it was called.
func SitesFrom(ctx context.Context) (sites []Site, gathered bool) {
	sites, gathered = ctx.Value(sitesKey{}).([]Site)
	return sites, gathered
}
