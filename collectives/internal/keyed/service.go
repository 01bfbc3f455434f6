package keyed

// A service that is built on package collectives, such as package vars, needs two things
// that users don't: to give its calls a role, and to know the budget. So collectives
// embeds the types below under unexported names. Their methods are unexported too, and
// only the functions here, which users can't import, can call them.

// A RoleRef is the part of a collectives.Key that holds the role of its calls. The zero RoleRef holds none.
type RoleRef struct{ role *Role }

func (r *RoleRef) setRole(role *Role) { r.role = role }

// SetRole gives a role to the calls that are made with a *collectives.Key. It has no effect on which calls match.
func SetRole(key interface{ setRole(*Role) }, role Role) { key.setRole(&role) }

// A ChannelRef is the part of a collectives.Group that leads to its channel.
type ChannelRef struct{ channel *Channel }

// Ref returns a reference to the channel.
func (ch *Channel) Ref() ChannelRef { return ChannelRef{ch} }

func (r ChannelRef) share() int { return r.channel.share }

// Share returns the most bytes of unreceived messages that a rank of a *collectives.Group holds from one peer.
func Share(group interface{ share() int }) int { return group.share() }
