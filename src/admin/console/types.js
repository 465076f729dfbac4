// JSDoc types for the console, including the parts of the admin API's replies that it reads. `/openapi.json`
// describes the replies in full.

/**
 * @typedef {object} Identity
 * @property {string} name
 * @property {"viewer" | "moderator" | "admin"} role
 * @property {string[]} [games]
 * @property {number} [max_hits]
 */

/**
 * @typedef {object} Stats
 * @property {number} servers
 * @property {number} private_servers
 * @property {number} players
 * @property {number} bans
 * @property {number} rules
 * @property {number} blocked_networks
 * @property {boolean} paused
 * @property {{game: string, servers: number, players: number}[]} games
 * @property {FrontEnd[]} frontends
 * @property {FrontEnd[]} silent_frontends
 * @property {boolean} has_asn_database
 * @property {number} unenforced_bans
 * @property {{kind: string, up: boolean, stale: boolean, lag_seconds: number}} store
 * @property {Identity} you
 */

/**
 * @typedef {object} Server
 * @property {string} game
 * @property {string} ip
 * @property {number} port
 * @property {string} name
 * @property {string} map
 * @property {string} mode
 * @property {string} version
 * @property {number} players
 * @property {number} max_players
 * @property {boolean} password
 * @property {Record<string, string>} meta
 * @property {string} protocol
 * @property {string} registered_at
 * @property {string} first_seen
 * @property {string} [asn]
 * @property {string} [id]
 * @property {boolean} [private]
 * @property {boolean} [joinable]
 * @property {number} [bots]
 * @property {string[]} [tags]
 * @property {string} [publisher]
 * @property {string} [account]
 * @property {boolean} [draining]
 * @property {string} [country]
 * @property {boolean} [reachable]
 * @property {boolean} [queried]
 * @property {string} [hostname]
 * @property {string} [description]
 * @property {string[]} [player_names]
 * @property {string[]} [mods]
 * @property {string} [field] in the preview of a rule, the field that contains the rule's word
 */

/**
 * @typedef {object} Ban
 * @property {string} id
 * @property {string} target
 * @property {string} reason
 * @property {string} author
 * @property {string} created_at
 * @property {string | null} expires_at
 * @property {string} [game]
 * @property {boolean} [hosting_only]
 * @property {boolean} [new_servers_only]
 */

/** @typedef {{id: string, word: string, reason: string, author: string, created_at: string, game?: string}} Rule */
/** @typedef {{name: string, networks: number, author: string, updated_at: string, hosting_only?: boolean}} Blocklist */
/** @typedef {{id: string, host: string, addresses: string[], version: string, started_at: string, last_seen?: string}} FrontEnd */
/** @typedef {{key: string, label: string, servers: number, players: number, filter: Values}} Group */
/** @typedef {{subnet: string, servers: number, newest: Server}} Subnet */
/** @typedef {{id: string, at: string, author: string, action: string, target: string, reason: string, game?: string, undoable?: boolean}} AuditEntry */
/** @typedef {{hits: {total: number, servers: Server[]}, warnings: string[], would_be_refused?: boolean}} Outcome */
/** @typedef {{total: number, next: string | null, offset?: number, previous?: string}} Position */
/** @typedef {{servers_per_ip: number, games_per_ip: number, servers_per_subnet: number}} Quotas */

/**
 * @typedef {object} Explanation
 * @property {string} ip
 * @property {string} subnet
 * @property {string} [asn]
 * @property {string} [asn_name]
 * @property {string[]} summary
 * @property {Server[]} listings
 * @property {Ban[]} bans
 * @property {Quotas} quotas
 * @property {Quotas} used
 * @property {boolean} rate_limited
 */

/** @typedef {Record<string, string>} Values the values in a form or in a URL's query string */
/** @typedef {Node | string | false | undefined} Content */

/**
 * @typedef {object} View
 * @property {HTMLElement[]} parts
 * @property {Content[]} [actions] the buttons to show beside the screen's title
 * @property {import("./polled_view.js").PolledView} [polledView]
 * @property {(stats: Stats, isCurrent: boolean) => void} [showStats]
 */

/**
 * @typedef {object} Screen
 * @property {string} path
 * @property {string} title
 * @property {boolean} [needsAllGames]
 * @property {(stats: Stats) => View} build
 */

// This empty export makes the file a module, so that other files can import its types.
/**
 * @typedef {object} WatchedServer
 * @property {string} id
 * @property {string} game
 * @property {string} address
 * @property {number} [query_port]
 * @property {boolean} submitted
 * @property {"waiting" | "up" | "down"} state
 * @property {string} since
 * @property {string} [problem]
 * @property {string} [name]
 */

export {};
