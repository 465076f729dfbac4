// A client for a Muster tracker, in one file so that a game can copy it. It needs .NET Standard 2.0 and C# 7,
// and no packages. Licensed under MIT or Apache-2.0, at your option.
//
// The namespace Muster is the public API. Muster.Internal has the rest, so that its names cannot collide with
// an engine's. All work runs on the thread pool, and so goes on while the game's own loop is paused.

using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Security.Cryptography;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Muster.Internal;

namespace Muster
{
    /// <summary>The base class of the errors that this client reports, other than cancellation.</summary>
    public abstract class MusterException : Exception
    {
        /// <summary>The HTTP status with which the tracker or a proxy answered, if either did.</summary>
        public int? Status { get; internal set; }
        /// <summary>How long the tracker or a proxy has asked the client to wait.</summary>
        public TimeSpan? RetryAfter { get; internal set; }

        internal MusterException(string message, Exception cause = null) : base(message, cause) { }

        internal bool HasCode(params string[] codes) => codes.Contains((this as RefusedException)?.Code);
        internal bool IsAboutFields => HasCode("invalid", "too_large", "text_refused");
        internal bool MayBeAboutFields => IsAboutFields || HasCode("full");
        internal bool IsPermanent => IsAboutFields || HasCode("game_refused", "tls_required", "not_found", "wrong_publisher", "publisher_required", "account_required");
        /// <summary>True if the failure lies with the URL and not with the request.</summary>
        internal bool IsFailureOfUrl => this is UnreachableException || HasCode("store_unavailable", "internal");
    }

    /// <summary>No reply arrived, or the reply was not in the tracker's format.</summary>
    public sealed class UnreachableException : MusterException
    {
        internal UnreachableException(string message, Exception cause = null) : base(message, cause) { }
    }

    /// <summary>A join could not open a path to the host. The message tells the player what to try.</summary>
    public sealed class BlockedException : MusterException
    {
        internal BlockedException(string message) : base(message) { }
    }

    /// <summary>The tracker refused the request. The message names the field or limit at fault, and says how
    /// to fix the problem.</summary>
    public sealed class RefusedException : MusterException
    {
        /// <summary>The machine-readable error code, such as <c>banned</c>.</summary>
        public readonly string Code;
        /// <summary>The bytes that come with <c>address_taken</c>, and where to send them.</summary>
        internal byte[] Claim;
        internal DnsEndPoint PingAddress;
        /// <summary>With <c>no_server</c>: whether this player should host.</summary>
        internal bool ShouldHost;

        internal RefusedException(string code, string detail) : base(detail) { Code = code; }
    }

    /// <summary>The details that a server publishes about itself. A field that is null is empty.</summary>
    public class Fields
    {
        public string Name, Map, Mode, Version;
        public int Players, MaxPlayers, Bots;
        public bool Password;
        public Dictionary<string, string> Meta;
        public List<string> Tags;
        /// <summary>Description, PlayerNames and Mods are the large fields. A look-up returns them, but a
        /// list does not.</summary>
        public string Description;
        public List<string> PlayerNames, Mods;
        /// <summary>If true, the server is hidden from all lists, and can be found only by its join
        /// code.</summary>
        public bool Private;
        /// <summary>If true, the server is private, no player is told its address, and every player joins
        /// through a relay. The tracker must have a relay for the game.</summary>
        public bool RelayOnly;
        /// <summary>If true, the server stays listed, but filters and quick play treat it as full.</summary>
        public bool Draining;
        /// <summary>In a game that the tracker queries: the port that answers, or 0 if that is the game's.</summary>
        public int QueryPort;
        /// <summary>In a game that the tracker queries: a DNS name, which is listed if it leads to the server.</summary>
        public string Hostname;

        internal Fields Copy()
        {
            var copy = (Fields)MemberwiseClone();
            copy.Meta = Meta == null ? null : new Dictionary<string, string>(Meta);
            copy.Tags = Tags?.ToList();
            copy.PlayerNames = PlayerNames?.ToList();
            copy.Mods = Mods?.ToList();
            return copy;
        }

        internal JsonMembers ToJson() => new JsonMembers
        {
            ["name"] = JsonText.Of(Name), ["map"] = JsonText.Of(Map), ["mode"] = JsonText.Of(Mode),
            ["version"] = JsonText.Of(Version), ["players"] = JsonText.Of(Players),
            ["max_players"] = JsonText.Of(MaxPlayers), ["bots"] = JsonText.Of(Bots),
            ["password"] = JsonText.Of(Password), ["meta"] = JsonText.Of(Meta), ["tags"] = JsonText.Of(Tags),
            ["description"] = JsonText.Of(Description), ["player_names"] = JsonText.Of(PlayerNames),
            ["mods"] = JsonText.Of(Mods), ["private"] = JsonText.Of(Private), ["relay_only"] = JsonText.Of(RelayOnly),
            ["draining"] = JsonText.Of(Draining), ["query_port"] = JsonText.Of(QueryPort), ["hostname"] = JsonText.Of(Hostname),
        };
    }

    /// <summary>A host that has answered a player.</summary>
    public sealed class Joined
    {
        /// <summary>The address to connect to, from the socket that was given for the join.</summary>
        public IPEndPoint Address { get; internal set; }
        /// <summary>True if the address is a port on a relay, and false if it is the host's own.</summary>
        public bool IsRelayed { get; internal set; }
    }

    /// <summary>The players who want to play together, and the server that they want.</summary>
    public sealed class Party
    {
        public int Seats = 1;
        /// <summary>A list's filters. <c>{ "sort", "near" }</c> prefers the nearest servers.</summary>
        public Filters Filters = new Filters();
        /// <summary>If set, the party wants only the server with this id, join code or <c>IP:PORT</c>.</summary>
        public string Server;
        /// <summary>A text of up to 256 characters, which the host is given with the reservation.</summary>
        public string Note;
    }

    /// <summary>Seats that the tracker holds on a server.</summary>
    public sealed class Reservation
    {
        public string Id { get; internal set; }
        /// <summary>The server. Tell the rest of the party to connect to it.</summary>
        public Server Server { get; internal set; }
        /// <summary>The address to connect to.</summary>
        public IPEndPoint Address { get; internal set; }
        /// <summary>True if the address is a port on a relay.</summary>
        public bool IsRelayed { get; internal set; }
    }

    /// <summary>A listed server.</summary>
    public sealed class Server : Fields
    {
        public IPEndPoint Address { get; }
        /// <summary>Both addresses of a server that is listed over IPv4 and IPv6, or else its only one.</summary>
        public List<IPEndPoint> Addresses { get; }
        /// <summary>The server's stable id, or null if it has none. The id stays the same when the address
        /// changes, so use it to save a favourite.</summary>
        public string Id;
        public string Publisher, Country, Continent;
        /// <summary>The kind of colour codes in the server's text, or null if its game has none.</summary>
        public string Markup;
        public bool? Reachable;
        /// <summary>Whether the name and the counts are the server's own answer to the tracker's last query.</summary>
        public bool Queried;
        /// <summary>Whether the server accepts NAT hole punching. If so, reach it with
        /// <see cref="Tracker.JoinAsync"/>.</summary>
        public bool Joinable { get; }

        internal Server(JsonValue json)
        {
            Address = json.Endpoint;
            Addresses = json["addresses"].Items(item => item.Endpoint) ?? new List<IPEndPoint> { Address };
            Name = json["name"].Text;
            Map = json["map"].Text;
            Mode = json["mode"].Text;
            Version = json["version"].Text;
            Players = (int)json["players"].Number;
            MaxPlayers = (int)json["max_players"].Number;
            Bots = (int)json["bots"].Number;
            Password = json["password"].Flag == true;
            Meta = json["meta"].Members(value => value.Text);
            Tags = json["tags"].Items(item => item.Text);
            Description = json["description"].Text;
            PlayerNames = json["player_names"].Items(item => item.Text);
            Mods = json["mods"].Items(item => item.Text);
            Private = json["private"].Flag == true;
            Draining = json["draining"].Flag == true;
            Id = json["id"].Text;
            Publisher = json["publisher"].Text;
            Country = json["country"].Text;
            Continent = json["continent"].Text;
            Markup = json["markup"].Text;
            Reachable = json["reachable"].Flag;
            Queried = json["queried"].Flag == true;
            Hostname = json["hostname"].Text;
            QueryPort = (int)json["query_port"].Number;
            Joinable = json["joinable"].Flag == true;
        }
    }

    /// <summary>The past figures of a game or of one server.</summary>
    public sealed class History
    {
        /// <summary>The time that each point stands for.</summary>
        public TimeSpan Interval { get; }
        /// <summary>The points, oldest first. There is none for a time when the tracker was not running.</summary>
        public List<HistoryPoint> Points { get; }
        /// <summary>The share of the range for which a server was listed, from 0 to 1. It is null for a game, and
        /// if there are no points.</summary>
        public double? Uptime { get; }
        /// <summary>A server's place in its game by mean humans over 7 days, counted from 1, or null.</summary>
        public int? Rank { get; }
        /// <summary>The most players in one sample of the range.</summary>
        public int Peak => Points.Select(point => point.Peak).DefaultIfEmpty().Max();
        /// <summary>When a server was first and last listed. Both are null for a game.</summary>
        public DateTimeOffset? FirstSeen { get; }
        public DateTimeOffset? LastSeen { get; }

        internal History(JsonValue json)
        {
            Interval = TimeSpan.FromSeconds(json["interval"].Number);
            Points = json["points"].Required.Items(item => new HistoryPoint(item));
            Uptime = json["uptime"].OptionalNumber;
            Rank = (int?)json["rank"].OptionalNumber;
            FirstSeen = json["first_seen"].Time;
            LastSeen = json["last_seen"].Time;
        }
    }

    /// <summary>The figures of one interval of a <see cref="History"/>.</summary>
    public sealed class HistoryPoint
    {
        /// <summary>The start of the interval.</summary>
        public DateTimeOffset At { get; }
        /// <summary>The mean number of players. A time when a server was down counts as empty.</summary>
        public double Players { get; }
        public int Peak { get; }
        /// <summary>A game's mean number of servers, or null for a server.</summary>
        public double? Servers { get; }
        /// <summary>The share of the interval for which a server was listed, or null for a game.</summary>
        public double? Uptime { get; }

        internal HistoryPoint(JsonValue json)
        {
            At = json["at"].Required.Time.Value;
            Players = json["players"].Number;
            Peak = (int)json["peak"].Number;
            Servers = json["servers"].OptionalNumber;
            Uptime = json["uptime"].OptionalNumber;
        }
    }

    /// <summary>The URL parameters of a list request, such as <c>{ "map", "dust" }</c>. The same name may be
    /// added more than once.</summary>
    public sealed class Filters : IEnumerable<string>
    {
        readonly List<string> pairs = new List<string>();

        public void Add(string name, string value) => pairs.Add($"{Uri.EscapeDataString(name)}={Uri.EscapeDataString(value)}");
        public IEnumerator<string> GetEnumerator() => pairs.GetEnumerator();
        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();
    }

    /// <summary>A client for a tracker, at a URL such as <c>https://tracker.example.com</c>. Create it once
    /// and reuse it. It may be used from any thread.</summary>
    public sealed class Tracker : IDisposable
    {
        const int RateLimitRetries = 5;
        readonly HttpClient http;
        internal readonly List<TrackerUrl> Urls;

        /// <summary>How long a request waits for each URL.</summary>
        public TimeSpan Timeout = TimeSpan.FromSeconds(10);

        /// <summary>Creates a client. To trust a self-signed certificate, pass a handler that accepts
        /// it.</summary>
        public Tracker(string url, HttpMessageHandler handler = null) : this(new[] { url }, handler) { }

        /// <summary>Creates a client that uses each URL when the earlier ones fail. A URL that has failed is
        /// passed over for a minute, and is then preferred again.</summary>
        public Tracker(IEnumerable<string> urls, HttpMessageHandler handler = null)
        {
            handler = handler ?? new HttpClientHandler { AutomaticDecompression = DecompressionMethods.GZip };
            http = new HttpClient(handler) { Timeout = System.Threading.Timeout.InfiniteTimeSpan, MaxResponseContentBufferSize = 256 << 20 };
            http.DefaultRequestHeaders.ExpectContinue = false;
            Urls = urls.Select(url => new TrackerUrl(new Uri(url), http)).ToList();
            if (Urls.Count == 0) throw new ArgumentException("give at least one URL", nameof(urls));
        }

        public void Dispose() => http.Dispose();

        /// <summary>Returns every server that matches the filters. If the filters include a <c>limit</c>,
        /// this returns only that many.</summary>
        public Task<List<Server>> ListAsync(string game, Filters filters = null, CancellationToken cancel = default(CancellationToken))
        {
            var pairs = (filters ?? new Filters()).ToList();
            var isOnePage = pairs.Any(pair => pair.StartsWith("limit=", StringComparison.Ordinal));
            return Task.Run(async () =>
            {
                var all = new List<Server>();
                for (var cursor = ""; cursor != null;)
                {
                    var query = string.Join("&", pairs.Concat(new[] { "cursor=" + Uri.EscapeDataString(cursor) }));
                    var page = await GetAsync(ApiRequest.GamePath(game, "servers?" + query), json => new
                    {
                        Servers = json["servers"].Required.Items(item => new Server(item)),
                        Next = json["next"].Text != cursor ? json["next"].Text : throw new FormatException("a page names itself as the next"),
                    }, cancel);
                    all.AddRange(page.Servers);
                    cursor = isOnePage ? null : page.Next;
                }
                return all;
            });
        }

        /// <summary>Finds one server by its id, join code or <c>IP:PORT</c>, or returns null if it is not
        /// listed. The result includes the large fields, which lists leave out.</summary>
        public Task<Server> LookUpAsync(string game, string server, CancellationToken cancel = default(CancellationToken)) => Task.Run(async () =>
        {
            try { return await GetAsync(ApiRequest.GamePath(game, "lookup/" + Uri.EscapeDataString(server)), json => new Server(json["server"]), cancel); }
            catch (MusterException error) when (error.HasCode("not_registered")) { return null; }
        });

        /// <summary>Returns the most common values of <c>map</c>, <c>mode</c>, <c>version</c>, <c>tag</c> and
        /// <c>country</c> among a game's servers, each with its number of servers.</summary>
        public Task<Dictionary<string, Dictionary<string, int>>> FacetsAsync(string game, CancellationToken cancel = default(CancellationToken)) =>
            Task.Run(() => GetAsync(ApiRequest.GamePath(game, "facets"), json => json.Required.Members(facet => facet.Members(count => (int)count.Number)), cancel));

        /// <summary>Returns a game's history. The range is <c>1h</c>, <c>24h</c>, <c>7d</c>, <c>30d</c> or <c>1y</c>.</summary>
        public Task<History> GameHistoryAsync(string game, string range, CancellationToken cancel = default(CancellationToken)) =>
            Task.Run(() => GetAsync(ApiRequest.GamePath(game, "history?range=" + Uri.EscapeDataString(range)), json => new History(json), cancel));

        /// <summary>Returns the history of the server with this id or <c>IP:PORT</c>, which may be down, or null if it
        /// has none.</summary>
        public Task<History> ServerHistoryAsync(string game, string server, string range, CancellationToken cancel = default(CancellationToken)) => Task.Run(async () =>
        {
            var path = $"lookup/{Uri.EscapeDataString(server)}/history?range={Uri.EscapeDataString(range)}";
            try { return await GetAsync(ApiRequest.GamePath(game, path), json => new History(json), cancel); }
            catch (MusterException error) when (error.HasCode("not_registered")) { return null; }
        });

        /// <summary>Prepares to list the server that players join on <paramref name="port"/>.</summary>
        public Listing Announce(string game, int port, Fields fields) => new Listing(this, game, port, fields);

        /// <summary>Opens a path through NATs from the game's bound socket to a joinable server, which is
        /// given by its id, join code or <c>IP:PORT</c>. If the host has not answered directly after 2 s,
        /// this also tries a relay, if the game has one. Nothing else may use the socket until this returns.
        /// If the server cannot be reached, this fails within 10 s. If a relayed connection is lost, call
        /// this again.</summary>
        public Task<Joined> JoinServerAsync(string game, string server, Socket socket, CancellationToken cancel = default(CancellationToken)) =>
            Task.Run(() => new PlayerJoin(this, game, server, socket).RunAsync(cancel));

        /// <summary>Does what <see cref="JoinServerAsync"/> does, and returns only the address.</summary>
        public async Task<IPEndPoint> JoinAsync(string game, string server, Socket socket, CancellationToken cancel = default(CancellationToken)) =>
            (await JoinServerAsync(game, server, socket, cancel).ConfigureAwait(false)).Address;

        /// <summary>Holds seats for a party. If the server is joinable and <paramref name="socket"/> is not null,
        /// this then joins it as <see cref="JoinServerAsync"/> does, and releases the seats if that fails. Returns
        /// null if no server has room and this player should host one. If another player has been told to host,
        /// this waits for that server, for up to 20 s.</summary>
        public Task<Reservation> QuickPlayAsync(string game, Party party, Socket socket, CancellationToken cancel = default(CancellationToken)) => Task.Run(async () =>
        {
            var reservation = await ReserveAsync(game, party, cancel);
            if (reservation == null || socket == null) return reservation;
            // A server that hides its address and is not joinable cannot be reached, which the join then reports.
            if (!reservation.Server.Joinable && !reservation.Address.Address.Equals(IPAddress.Any)) return reservation;
            var joining = JoinServerAsync(game, party.Server ?? reservation.Address.ToString(), socket, cancel);
            await Task.WhenAny(joining);
            // A failure to release is ignored, because the seats expire by themselves.
            if (joining.Status != TaskStatus.RanToCompletion) await Task.WhenAny(ReleaseAsync(game, reservation.Id, cancel));
            var joined = await joining;
            reservation.Address = joined.Address;
            reservation.IsRelayed = joined.IsRelayed;
            return reservation;
        });

        /// <summary>Gives back the seats of a reservation that the party will not use.</summary>
        public Task ReleaseAsync(string game, string reservation, CancellationToken cancel = default(CancellationToken)) => Task.Run(async () =>
        {
            var request = new ApiRequest("DELETE", ApiRequest.GamePath(game, "reservations/" + Uri.EscapeDataString(reservation))) { Timeout = Timeout };
            try { await request.SendAsync(Urls, answer => answer, cancel); }
            catch (MusterException error) when (error.HasCode("not_found")) { }
        });

        async Task<Reservation> ReserveAsync(string game, Party party, CancellationToken cancel)
        {
            var body = new JsonMembers { ["seats"] = JsonText.Of(party.Seats), ["note"] = JsonText.Of(party.Note) };
            if (party.Server != null) body["server"] = JsonText.Of(party.Server);
            var request = new ApiRequest("POST", ApiRequest.GamePath(game, "reservations?" + string.Join("&", party.Filters))) { Body = body, Timeout = Timeout };
            for (var waited = Stopwatch.StartNew(); ;)
            {
                try
                {
                    return await request.SendAsync(Urls, answer =>
                    {
                        var server = new Server(answer.Body["server"]);
                        return new Reservation { Id = answer.Body["id"].Required.Text, Server = server, Address = server.Address };
                    }, cancel);
                }
                catch (RefusedException refusal) when (refusal.ShouldHost) { return null; }
                catch (MusterException error) when (waited.Elapsed + error.RetryAfter < TimeSpan.FromSeconds(20)) { await Task.Delay(error.RetryAfter.Value, cancel); }
            }
        }

        async Task<T> GetAsync<T>(string path, Func<JsonValue, T> read, CancellationToken cancel)
        {
            var request = new ApiRequest("GET", path) { Timeout = Timeout };
            for (var retries = 0; ; retries++)
            {
                try { return await request.SendAsync(Urls, answer => read(answer.Body), cancel); }
                catch (MusterException error) when (error.Status == 429 && retries < RateLimitRetries && !(error.RetryAfter > Timeout))
                {
                    await Task.Delay(error.RetryAfter ?? TimeSpan.FromSeconds(1), cancel);
                }
            }
        }
    }

    /// <summary>Keeps one server listed. Set its options and event handlers before calling
    /// <see cref="RunAsync"/>. The events are raised in the context that calls it.</summary>
    public sealed class Listing
    {
        /// <summary>A secret of 16 to 256 characters, from which the tracker derives the server's id. If the
        /// game saves it to disk and reuses it, the server keeps its id and can register again at once after
        /// a crash. If two running servers share one, the one that started last stays listed.</summary>
        public string Identity = ListingWriter.NewSecret();
        /// <summary>If set, the server is listed under the publisher that owns this token. Never ship the
        /// token to players.</summary>
        public string PublisherToken;
        /// <summary>If set, the server is listed under this IP, instead of the one that its requests come from. It
        /// needs a <see cref="PublisherToken"/>.</summary>
        public IPAddress ServerIp;
        /// <summary>If set, the server is listed under the host's account. This is called before each registration,
        /// off the game's thread, and must return a token that has not expired.</summary>
        public Func<CancellationToken, Task<string>> AccountToken;
        /// <summary>The game's bound UDP socket. Set it to let players join even if the host's router
        /// forwards no port.</summary>
        public Socket GameSocket;
        /// <summary>How often the key that authorizes changes to the listing is replaced.</summary>
        public TimeSpan KeyRotation = TimeSpan.FromMinutes(10);

        /// <summary>Raised when the server is listed, for the first time or again, and when its join code
        /// changes. The second argument is the join code of a private or joinable server.</summary>
        public event Action<Server, string> Listed;
        /// <summary>Raised when a request has failed. The second argument is the delay before it is
        /// retried.</summary>
        public event Action<MusterException, TimeSpan> Retrying;
        /// <summary>Raised when the tracker refuses the new value of a field, which stays listed with its old
        /// value.</summary>
        public event Action<RefusedException> Rejected;
        /// <summary>Raised when the tracker's check gives its first or a new result, which is in
        /// <see cref="Server.Reachable"/>.</summary>
        public event Action<Server> Checked;
        /// <summary>Raised when the tracker holds seats on this server for a party. The arguments are the
        /// reservation's id, its number of seats and the party's note.</summary>
        public event Action<string, int, string> Reserved;

        internal readonly Tracker Tracker;
        internal readonly string Path;
        internal HolePuncher HolePuncher;
        /// <summary>The fields that the game began with. If the tracker refuses these, the listing gives up.</summary>
        internal readonly JsonMembers InitialFields;
        readonly Fields fields;
        volatile ListingTask[] tasks = { };
        EventQueue events;
        int codeRequests;

        internal Listing(Tracker tracker, string game, int port, Fields fields)
        {
            Tracker = tracker;
            Path = ApiRequest.GamePath(game, "servers/" + JsonText.Of(port));
            this.fields = fields.Copy();
            InitialFields = fields.ToJson();
        }

        /// <summary>Changes the server's fields. This never waits for the network, so a game may call it
        /// every frame. Only values that differ from the listed ones are sent, at most five times a
        /// second.</summary>
        public void Update(Action<Fields> change)
        {
            lock (fields) change(fields);
            foreach (var task in tasks) task.Wake();
        }

        /// <summary>Asks the tracker for a new join code, which makes the old one stop working. The new code
        /// arrives with the <see cref="Listed"/> event.</summary>
        public void ReplaceJoinCode() => Update(_ => codeRequests++);

        /// <summary>Returns true if a datagram received on <see cref="GameSocket"/> belongs to Muster, in
        /// which case the game should ignore it. If it comes from a player who is trying to join, this also
        /// sends the reply.</summary>
        public bool Intercept(byte[] datagram, int length, IPEndPoint sender)
        {
            var kind = Datagrams.KindOf(datagram, length);
            if (kind == 'k') HolePuncher?.AnswerKnock(sender);
            return kind >= 0;
        }

        /// <summary>Returns the IP of the player whose datagrams come from <paramref name="sender"/>. That is the
        /// sender's own IP, unless the sender is a port on a relay. Use this for the game's bans, because all of
        /// a relay's players share its IP.</summary>
        public IPAddress PlayerIp(IPEndPoint sender) => HolePuncher?.RelayedPlayer(sender) ?? Datagrams.Unmapped(sender).Address;

        /// <summary>Keeps the server listed until the token is cancelled, and then unlists it and returns.
        /// Cancelling waits up to a second for the unlisting, so the game may exit straight afterwards. This
        /// throws only if the tracker will never accept this server.</summary>
        public async Task RunAsync(CancellationToken stop)
        {
            events = new EventQueue(SynchronizationContext.Current);
            HolePuncher = GameSocket == null ? null : new HolePuncher(GameSocket);
            var stopping = new CancellationTokenSource();
            var running = Task.Run(() => StayListedAsync(stopping));
            Action unlist = () =>
            {
                Task.Run(() => stopping.Cancel());
                Task.WaitAny(new Task[] { running }, TimeSpan.FromSeconds(1));
            };
            using (stop.Register(unlist)) await running.ConfigureAwait(false);
        }

        async Task StayListedAsync(CancellationTokenSource stopping)
        {
            var first = new ListingTask(this, Datagrams.OnlyFamily(GameSocket), isFirst: true);
            tasks = new[] { first };
            var other = ListInOtherFamilyAsync(first, stopping.Token);
            try { await first.RunAsync(stopping.Token); }
            catch (OperationCanceledException) when (stopping.IsCancellationRequested) { }
            finally
            {
                stopping.Cancel();
                await Task.WhenAny(other);
                await Task.WhenAll(tasks.Select(task => task.Writer.DeleteAsync()));
            }
        }

        // The tracker lists the address that a request comes from, so each IP family needs its own task. The
        // second starts once the tracker is known to see this machine over both. The test is repeated, because
        // the machine may gain an address later.
        async Task ListInOtherFamilyAsync(ListingTask first, CancellationToken stop)
        {
            if (ServerIp != null || first.Writer.Family != AddressFamily.Unspecified || Tracker.Urls.All(url => url.HasLiteralIp)) return;
            while (first.Writer.Latest == null) await Task.Delay(100, stop);
            for (var seconds = 5; (await Task.WhenAll(Datagrams.Families.Select(family => IsSeenOverAsync(family, stop)))).Contains(false); seconds = Math.Min(600, 4 * seconds))
                await Task.Delay(TimeSpan.FromSeconds(seconds), stop);
            first.Writer.Family = first.Writer.Latest.Server.Address.AddressFamily;
            var second = new ListingTask(this, Datagrams.Families.First(family => family != first.Writer.Family), isFirst: false);
            tasks = new[] { first, second };
            await second.RunAsync(stop);
        }

        // Behind an address translator (such as NAT64) or a proxy, a request may arrive in the other family.
        async Task<bool> IsSeenOverAsync(AddressFamily family, CancellationToken stop)
        {
            var request = new ApiRequest("GET", "/v1/me") { Family = family, Timeout = Tracker.Timeout };
            try { return await request.SendAsync(Tracker.Urls, answer => answer.Body["ip"].Ip.AddressFamily == family, stop); }
            catch (MusterException) { return false; }
        }

        /// <summary>Returns what the game wants listed, and how often it has asked for a new join code.</summary>
        internal JsonMembers Wanted(out int codes)
        {
            Fields copy;
            lock (fields) { copy = fields.Copy(); codes = codeRequests; }
            return copy.ToJson();
        }

        internal void ReportListed(Server server, string code) => events.Add(() => Listed?.Invoke(server, code));
        internal void ReportRejected(RefusedException refusal) => events.Add(() => Rejected?.Invoke(refusal));
        internal bool WaitsForPlayers => HolePuncher != null || Reserved != null;
        internal void ReportReserved(string id, int seats, string note) => events.Add(() => Reserved?.Invoke(id, seats, note));
        internal void ReportChecked(Server server) => events.Add(() => Checked?.Invoke(server));

        /// <summary>Reports a failure, and waits before the retry, with exponential backoff. Without the random
        /// jitter, all servers would retry at the same instant after an outage.</summary>
        internal Task BackOffAsync(MusterException error, int failures, CancellationToken stop)
        {
            var jitter = (1 + new Random(Guid.NewGuid().GetHashCode()).NextDouble()) / 2;
            var wait = (error.RetryAfter ?? TimeSpan.Zero) + TimeSpan.FromSeconds(Math.Min(15, 0.5 * Math.Pow(2, failures)) * jitter);
            events.Add(() => Retrying?.Invoke(error, wait), EventQueue.RoomForRetries);
            return Task.Delay(wait, stop);
        }
    }
}

namespace Muster.Internal
{
    /// <summary>Raises events one at a time and in order, in the game's context. While the game is paused they
    /// wait here.</summary>
    sealed class EventQueue
    {
        /// <summary>Reports of retries are dropped once this many events wait, so that a long outage leaves
        /// room for the events that the game cannot do without.</summary>
        internal const int RoomForRetries = 16;
        const int Capacity = 256;
        readonly Queue<Action> waiting = new Queue<Action>();
        readonly SynchronizationContext context;

        internal EventQueue(SynchronizationContext context) { this.context = context ?? new SynchronizationContext(); }

        internal void Add(Action raise, int room = Capacity)
        {
            lock (waiting)
            {
                if (waiting.Count >= room) return;
                waiting.Enqueue(raise);
                if (waiting.Count > 1) return;
            }
            context.Post(RaiseFirst, raise);
        }

        void RaiseFirst(object raise)
        {
            try { ((Action)raise)(); }
            finally
            {
                Action next;
                lock (waiting) { waiting.Dequeue(); next = waiting.FirstOrDefault(); }
                if (next != null) context.Post(RaiseFirst, next);
            }
        }
    }

    /// <summary>Keeps the listing of one IP family up to date. It runs three loops side by side, so that none
    /// can hold up another: one for HTTP writes, one for UDP pings and one for the stream of joins.</summary>
    sealed class ListingTask
    {
        // The most bytes of fields that are sure to fit in a PUT, whose body may have 64 KiB.
        const int LargestPut = 62 << 10;
        static readonly TimeSpan UpdateSpacing = TimeSpan.FromMilliseconds(200), ResendInterval = TimeSpan.FromSeconds(30);

        internal readonly ListingWriter Writer;
        readonly Listing listing;
        // Only the first task reports rejected fields and join codes, because the other gets the same ones.
        readonly bool isFirst;
        readonly SemaphoreSlim wake = new SemaphoreSlim(0);
        readonly Stopwatch clock = Stopwatch.StartNew();
        // The fields that the tracker has accepted (or at first the initial ones), and the last value of each
        // field that it has refused.
        JsonMembers accepted, refused = new JsonMembers();
        int codeRequests;
        // True if the last write succeeded, so that the tracker holds `accepted` and a PATCH will do.
        bool canPatch;
        volatile bool isUnconfirmed;
        TimeSpan rotatedAt, pollAt = TimeSpan.MaxValue, resendAt = TimeSpan.MaxValue;
        TimeSpan? listedSince;
        string joinCode, streamOf;
        bool? reachable;
        CancellationTokenSource hosting = new CancellationTokenSource();

        internal ListingTask(Listing listing, AddressFamily family, bool isFirst)
        {
            this.listing = listing;
            this.isFirst = isFirst;
            Writer = new ListingWriter(listing) { Family = family };
            accepted = listing.InitialFields;
        }

        internal void Wake()
        {
            if (wake.CurrentCount == 0) wake.Release();
        }

        internal async Task RunAsync(CancellationToken stop)
        {
            _ = KeepPingingAsync(stop);
            try
            {
                for (var failures = 0; ;)
                {
                    try
                    {
                        await WriteAsync(stop);
                        failures = 0;
                        await UntilWriteIsDueAsync(stop);
                    }
                    catch (MusterException error) when (Writer.Latest != null || !error.IsPermanent)
                    {
                        canPatch = false;
                        listedSince = null;
                        await listing.BackOffAsync(error, failures++, stop);
                    }
                }
            }
            finally { hosting.Cancel(); }
        }

        async Task UntilWriteIsDueAsync(CancellationToken stop)
        {
            while (true)
            {
                await Task.Delay(UpdateSpacing, stop);
                var seconds = (new[] { pollAt, resendAt }.Min() - clock.Elapsed).TotalSeconds;
                seconds = Math.Min(seconds, (listing.KeyRotation - (clock.Elapsed - rotatedAt)).TotalSeconds);
                if (seconds <= 0 || !await wake.WaitAsync(TimeSpan.FromSeconds(Math.Min(seconds, 86400)), stop)) return;
                if (isUnconfirmed || Unsent(listing.Wanted(out int codes)).Count > 0 || codes != codeRequests) return;
            }
        }

        JsonMembers Unsent(JsonMembers wanted) => wanted.Only(field => !accepted.Contains(field) && !refused.Contains(field));

        // Sends all that is due. Even if nothing has changed, this renews the listing.
        async Task WriteAsync(CancellationToken stop)
        {
            isUnconfirmed = false;
            var wanted = listing.Wanted(out int codes);
            refused = refused.Only(field => wanted.Contains(field));
            if (resendAt <= clock.Elapsed) { resendAt = TimeSpan.MaxValue; canPatch = false; }
            var changes = Unsent(wanted);
            try { await SendAsync(changes, stop); }
            catch (MusterException error) when (error.MayBeAboutFields && changes.Count > 0) { await SendOneByOneAsync(changes, stop); }
            if (codes != codeRequests)
            {
                HandleReply(await Writer.PatchAsync(new JsonMembers { ["new_join_code"] = "true" }, stop));
                codeRequests = codes;
            }
            if (clock.Elapsed - rotatedAt >= listing.KeyRotation)
            {
                rotatedAt = clock.Elapsed;
                await Writer.RotateAsync(stop);
            }
        }

        // Sends changes that the tracker has refused together, so that one bad field does not block the others.
        async Task SendOneByOneAsync(JsonMembers changes, CancellationToken stop)
        {
            // The first write has no change, except one that hides the server, which must not be public for
            // even a moment longer. If this write is refused too, the changes are not the cause.
            await SendAsync(changes.Only(field => (field.Key == "private" || field.Key == "relay_only") && field.Value == "true"), stop);
            MusterException noRoom = null;
            foreach (var change in changes.Select(field => new JsonMembers { [field.Key] = field.Value }))
            {
                await Task.Delay(UpdateSpacing, stop);
                try { await SendAsync(change, stop); }
                catch (RefusedException refusal) when (refusal.IsAboutFields)
                {
                    refused = refused.With(change);
                    if (isFirst) listing.ReportRejected(refusal);
                }
                catch (MusterException error) when (error.MayBeAboutFields) { noRoom = error; }
            }
            if (noRoom != null) throw noRoom;
        }

        async Task SendAsync(JsonMembers changes, CancellationToken stop)
        {
            var fields = accepted.With(changes);
            WriteReply reply = null;
            // Fields that would be too large for a PUT must be refused now, and only a PUT shows that. If they
            // were accepted in parts, the task could not recover from its next failure.
            if (canPatch && !Writer.PrefersOtherUrl && Encoding.UTF8.GetByteCount(fields.ToString()) <= LargestPut)
            {
                try { reply = await Writer.PatchAsync(changes, stop); }
                catch (MusterException error) when (error.HasCode("not_registered", "wrong_key") || Writer.PrefersOtherUrl) { }
            }
            reply = reply ?? await Writer.PutAsync(fields, stop);
            accepted = fields;
            canPatch = true;
            HandleReply(reply);
        }

        void HandleReply(WriteReply reply)
        {
            var isNew = listedSince == null || reply.IsNew;
            if (isNew) listedSince = clock.Elapsed;
            if (isFirst && (isNew || reply.JoinCode != joinCode)) listing.ReportListed(reply.Server, joinCode = reply.JoinCode);
            if (reply.LeftOut != null && resendAt == TimeSpan.MaxValue)
            {
                resendAt = clock.Elapsed + ResendInterval;
                var detail = $"the tracker has no room for {string.Join(", ", reply.LeftOut)}; it will be sent again";
                if (isFirst) listing.ReportRejected(new RefusedException("full", detail) { RetryAfter = ResendInterval });
            }
            if (reply.Server.Reachable != null && reply.Server.Reachable != reachable) listing.ReportChecked(reply.Server);
            reachable = reply.Server.Reachable;
            // Only the reply to a write has the check's result. While there is none, the delay before the next
            // write grows with the time already waited.
            var seconds = reachable == false ? 30 : Math.Max(2, (clock.Elapsed - listedSince.Value).TotalSeconds / 4);
            pollAt = reply.IsChecked && reachable != true ? clock.Elapsed + TimeSpan.FromSeconds(seconds) : TimeSpan.MaxValue;

            // The stream of joins belongs to one registration at one URL, so a new one needs a new stream.
            var registration = Convert.ToBase64String(reply.Locate ?? reply.Ticket) + reply.Url;
            if (registration == streamOf || !listing.WaitsForPlayers) return;
            streamOf = registration;
            hosting.Cancel();
            hosting = new CancellationTokenSource();
            if (listing.HolePuncher != null && reply.Locate != null) _ = KeepLocatingAsync(hosting.Token);
            _ = WaitForPlayersAsync(hosting.Token);
        }

        void AskForWrite()
        {
            isUnconfirmed = true;
            Wake();
        }

        // Sends a ping whenever a heartbeat interval passes with no write and no other ping. If the tracker
        // does not confirm that the server is listed, this asks for a heartbeat over HTTP.
        async Task KeepPingingAsync(CancellationToken stop)
        {
            while (Writer.Latest == null) await Task.Delay(100, stop);
            for (var sincePing = Stopwatch.StartNew(); ;)
            {
                var latest = Writer.Latest;
                var wait = latest.HeartbeatInterval - new[] { sincePing.Elapsed, latest.Age.Elapsed }.Min();
                // The wait is cut short after a second, because a later reply may give a shorter interval.
                if (wait > TimeSpan.Zero) { await Task.Delay((int)Math.Min(1000, wait.TotalMilliseconds + 1), stop); continue; }
                sincePing.Restart();
                if (!await Datagrams.PingAsync(latest, stop)) AskForWrite();
            }
        }

        // The locate datagram shows the tracker the game socket's outside port. The first ones are close
        // together, because a loss cannot be detected here: the tracker's answer goes to the game. Later ones
        // are 20 s apart, because routers drop a NAT mapping that is idle for 30 s.
        async Task KeepLocatingAsync(CancellationToken stop)
        {
            for (var sent = 0; ; sent++)
            {
                var latest = Writer.Latest;
                if (latest.Locate != null && latest.Tracker != null) Datagrams.Send(listing.GameSocket, latest.Locate, latest.Tracker);
                await Task.Delay(sent == 0 ? 500 : sent == 1 ? 1500 : 20000, stop);
            }
        }

        void HandleEvent(string nameLine, string data)
        {
            if (nameLine == "event: join") listing.HolePuncher?.Punch(JsonValue.Read(data, json => new JoinEvent(json)));
            if (nameLine != "event: reservation") return;
            var held = JsonValue.Read(data, json => new { Id = json["id"].Text, Seats = (int)json["seats"].Number, Note = json["note"].Text });
            listing.ReportReserved(held.Id, held.Seats, held.Note);
        }

        async Task WaitForPlayersAsync(CancellationToken stop)
        {
            for (var failures = 0; ;)
            {
                var url = Writer.Latest.Url;
                try
                {
                    using (var response = await url.OpenAsync(Writer.Request("GET", "/joins?reservations=true"), HttpCompletionOption.ResponseHeadersRead, stop))
                    {
                        // A working tracker writes to the stream at least every 10 s.
                        var silence = TimeSpan.FromSeconds(25);
                        var stream = new StreamReader(await url.WithinAsync(silence, _ => response.Content.ReadAsStreamAsync(), stop));
                        for (string previous = null; ; failures = 0)
                        {
                            var line = await url.WithinAsync(silence, _ => stream.ReadLineAsync(), stop) ?? throw new UnreachableException("the stream of joins has ended");
                            if (line.StartsWith("data:", StringComparison.Ordinal)) HandleEvent(previous, line.Substring(5));
                            previous = line;
                        }
                    }
                }
                catch (MusterException error)
                {
                    // The write makes the task move to another URL if this one has failed.
                    AskForWrite();
                    await listing.BackOffAsync(error, failures++, stop);
                }
            }
        }
    }

    /// <summary>The tracker's reply to a write, and where it came from.</summary>
    sealed class WriteReply
    {
        internal readonly Server Server;
        internal readonly TimeSpan HeartbeatInterval;
        internal readonly byte[] Ticket, Locate;
        internal readonly string JoinCode;
        internal readonly List<string> LeftOut;
        internal readonly bool IsNew, IsChecked;
        internal readonly TrackerUrl Url;
        internal readonly DnsEndPoint PingAddress;
        internal readonly Stopwatch Age = Stopwatch.StartNew();
        /// <summary>The tracker's UDP address, if it is known.</summary>
        internal IPEndPoint Tracker;

        internal WriteReply(Answer answer)
        {
            var json = answer.Body;
            Server = new Server(json["server"]);
            // The bounds keep a wrong reply from causing a flood of pings, or none at all.
            HeartbeatInterval = TimeSpan.FromSeconds(Math.Max(0.1, Math.Min(3600, json["heartbeat_interval"].Required.Number)));
            Ticket = json["ping"].Required.HexBytes;
            Locate = json["locate"].HexBytes;
            JoinCode = json["join_code"].Text;
            LeftOut = json["left_out"].Items(item => item.Text);
            IsChecked = json["check"].Text != null;
            IsNew = answer.Status == 201;
            Url = answer.Url;
            PingAddress = answer.PingAddress;
        }
    }

    /// <summary>Sends the HTTP requests for one listing: registering, updating, rotating the key and
    /// unlisting.</summary>
    sealed class ListingWriter
    {
        internal volatile AddressFamily Family;
        /// <summary>The reply to the last successful write, or null if there has been none.</summary>
        internal volatile WriteReply Latest;
        readonly Listing listing;
        // A rotation can be lost. The tracker then still expects the previous key, which is kept to repeat it.
        volatile string key = NewSecret(), previousKey;

        internal ListingWriter(Listing listing)
        {
            this.listing = listing;
            previousKey = key;
        }

        internal static string NewSecret()
        {
            var bytes = new byte[24];
            using (var source = RandomNumberGenerator.Create()) source.GetBytes(bytes);
            return Convert.ToBase64String(bytes);
        }

        /// <summary>True if a PUT would now go to another URL than the last one did.</summary>
        internal bool PrefersOtherUrl => (listing.Tracker.Urls.Find(url => !url.HasFailedLately(Family)) ?? Latest.Url) != Latest.Url;

        /// <summary>Registers the server or replaces its fields, through whichever URL answers. If another key
        /// holds the address or the identity, that may be an older key of this server's. This then repeats the
        /// last key rotation or, failing that, sends a claim, and retries once.</summary>
        internal async Task<WriteReply> PutAsync(JsonMembers fields, CancellationToken stop)
        {
            var request = Request("PUT", "", fields.With(new JsonMembers
            {
                ["identity"] = JsonText.Of(listing.Identity),
                ["joinable"] = JsonText.Of(listing.HolePuncher != null),
                ["lan"] = JsonText.Of(listing.HolePuncher == null ? null : Datagrams.Lan(listing.HolePuncher.Own)),
            }));
            if (listing.AccountToken != null) request.Headers["Muster-Account"] = await AccountTokenAsync(stop);
            // Only the first registration may replace a listing with this identity, which is normally left from
            // an earlier run. Otherwise two servers with one identity would replace each other for ever.
            if (Latest != null) request.Headers["Muster-Replace"] = "false";
            WriteReply reply;
            try { reply = await SendAsync(request, listing.Tracker.Urls, stop); }
            catch (RefusedException refusal) when (refusal.HasCode("address_taken", "identity_in_use"))
            {
                if (!await RepeatRotationAsync(stop) && !await ClaimAsync(refusal, stop)) throw;
                reply = await SendAsync(request, listing.Tracker.Urls, stop);
            }
            reply.Tracker = await Datagrams.ResolveAsync(reply.PingAddress, reply.Server.Address.AddressFamily) ?? reply.Tracker;
            return Latest = reply;
        }

        /// <summary>Changes some fields, or with none only renews the listing. This uses only the URL of the
        /// last PUT, because another may lead to a separate tracker, which has older fields or none.</summary>
        internal async Task<WriteReply> PatchAsync(JsonMembers changes, CancellationToken stop) =>
            Latest = await SendAsync(Request("PATCH", "", changes), new[] { Latest.Url }, stop);

        internal async Task RotateAsync(CancellationToken stop)
        {
            previousKey = key;
            key = NewSecret();
            Latest = await SendAsync(Rotation(), new[] { Latest.Url }, stop);
        }

        /// <summary>Unlists the server. A failure is ignored, because the listing expires by itself.</summary>
        internal async Task DeleteAsync()
        {
            var urls = listing.Tracker.Urls.OrderBy(url => url != Latest?.Url).ToList();
            foreach (var tried in new[] { key, previousKey })
            {
                try { await Request("DELETE", "", null, tried).SendAsync(urls, answer => answer, CancellationToken.None); return; }
                catch (MusterException error) { if (!error.HasCode("wrong_key")) return; }
            }
        }

        internal ApiRequest Request(string method, string suffix, JsonMembers body = null, string otherKey = null)
        {
            var request = new ApiRequest(method, listing.Path + suffix)
            {
                Body = body, Family = Family, Timeout = listing.Tracker.Timeout, Headers = { ["Authorization"] = "Bearer " + (otherKey ?? key) },
            };
            // A server that is listed under another IP than its own must say so in every write.
            if (listing.ServerIp != null) request.Headers["Muster-Server-Ip"] = listing.ServerIp.ToString();
            if (listing.PublisherToken != null && (method == "PUT" || listing.ServerIp != null)) request.Headers["Muster-Publisher"] = listing.PublisherToken;
            return request;
        }

        async Task<string> AccountTokenAsync(CancellationToken stop)
        {
            try
            {
                var fetching = listing.AccountToken(stop);
                if (await Task.WhenAny(fetching, Task.Delay(listing.Tracker.Timeout, stop)) != fetching) throw new TimeoutException();
                return (await fetching).Trim();
            }
            catch (Exception cause)
            {
                stop.ThrowIfCancellationRequested();
                throw new UnreachableException("cannot get a token for the account: " + cause.Message, cause);
            }
        }

        ApiRequest Rotation() => Request("POST", "/heartbeat", new JsonMembers { ["new_key"] = JsonText.Of(key) }, previousKey);

        Task<WriteReply> SendAsync(ApiRequest request, IEnumerable<TrackerUrl> urls, CancellationToken stop) =>
            request.SendAsync(urls, answer => new WriteReply(answer) { Tracker = Latest?.Tracker }, stop);

        async Task<bool> RepeatRotationAsync(CancellationToken stop)
        {
            try { return previousKey != key && await SendAsync(Rotation(), listing.Tracker.Urls, stop) != null; }
            catch (MusterException) { return false; }
        }

        // A claim from the game's socket proves to the tracker that this process owns the port, so it removes
        // the old listing. The copy that is sent over the wrong IP family has no effect.
        async Task<bool> ClaimAsync(RefusedException refusal, CancellationToken stop)
        {
            if (refusal.Claim == null || listing.GameSocket == null) return false;
            foreach (var family in Datagrams.Families)
            {
                var tracker = await Datagrams.ResolveAsync(refusal.PingAddress, family);
                if (tracker != null) Datagrams.Send(listing.GameSocket, refusal.Claim, tracker);
            }
            await Task.Delay(500, stop);
            return true;
        }
    }

    /// <summary>A port on a relay, and the pass that one side must send there before anything is forwarded.</summary>
    sealed class RelayPort
    {
        internal IPEndPoint Address;
        internal byte[] Pass;

        /// <summary>Returns the relay that a reply or an event names, or null if it names none.</summary>
        internal static RelayPort In(JsonValue json) =>
            json["relay"].IsMissing ? null : new RelayPort { Address = json["relay"].Endpoint, Pass = json["relay"]["pass"].Required.HexBytes };
    }

    /// <summary>The tracker's message to a host that a player wants to join, directly or through a relay.</summary>
    sealed class JoinEvent
    {
        internal readonly List<IPEndPoint> Addresses;
        internal readonly RelayPort Relay;
        internal readonly IPAddress PlayerIp;

        internal JoinEvent(JsonValue json)
        {
            Relay = RelayPort.In(json);
            Addresses = Relay == null ? json["addresses"].Required.Items(item => item.Endpoint) : new List<IPEndPoint> { Relay.Address };
            PlayerIp = Relay == null ? null : json["player_ip"].Ip;
        }
    }

    /// <summary>The host's side of hole punching, on the game's own socket.</summary>
    sealed class HolePuncher
    {
        internal readonly IPEndPoint Own;
        readonly Socket socket;
        // The players' IPs that the tracker has verified and introduced, each with the time since then. Only
        // these are answered, so that a forged source address cannot make the host send to a third party.
        readonly ConcurrentDictionary<IPAddress, Stopwatch> introduced = new ConcurrentDictionary<IPAddress, Stopwatch>();
        // The IP of the player who was last given each relay port. It cannot outgrow the relays' ranges of ports.
        readonly ConcurrentDictionary<IPEndPoint, IPAddress> relayed = new ConcurrentDictionary<IPEndPoint, IPAddress>();

        internal HolePuncher(Socket socket)
        {
            this.socket = socket;
            Own = Datagrams.Prepare(socket);
        }

        /// <summary>Sends Hello to a player's addresses five times, which opens the host's router for the
        /// player. A relay is sent the host's pass first.</summary>
        internal async void Punch(JoinEvent join)
        {
            if (join.Relay != null) relayed[join.Relay.Address] = join.PlayerIp;
            foreach (var old in introduced.Where(entry => !IsRecent(entry.Value))) introduced.TryRemove(old.Key, out Stopwatch _);
            join.Addresses.ForEach(address => introduced[address.Address] = Stopwatch.StartNew());
            for (var round = 0; round < 5; round++, await Task.Delay(100))
            {
                if (join.Relay != null) Datagrams.Send(socket, join.Relay.Pass, join.Relay.Address);
                join.Addresses.ForEach(address => Datagrams.Send(socket, Datagrams.Hello, address));
            }
        }

        internal IPAddress RelayedPlayer(IPEndPoint sender) => relayed.TryGetValue(Datagrams.Unmapped(sender), out var ip) ? ip : null;

        internal void AnswerKnock(IPEndPoint sender)
        {
            sender = Datagrams.Unmapped(sender);
            if (introduced.TryGetValue(sender.Address, out var since) && IsRecent(since)) Datagrams.Send(socket, Datagrams.Hello, sender);
        }

        static bool IsRecent(Stopwatch since) => since.Elapsed < TimeSpan.FromSeconds(30);
    }

    /// <summary>The player's side of a join: hole punching, and then a relay.</summary>
    sealed class PlayerJoin
    {
        const int TimeoutMs = 8000, RoundMs = 250, HostNoticeMs = 1200;
        // The direct way is tried alone for a while. If the host does not answer through one relay, which may
        // have just died, the player asks for another.
        const int RelayDelayMs = 2000, BetweenRelaysMs = 2500;
        const int PassedOn = 0, AskAgain = 1, WrongIp = 2;
        readonly Tracker tracker;
        readonly Socket socket;
        readonly string game, server;
        readonly Stopwatch clock = Stopwatch.StartNew();
        readonly List<RelayPort> relays = new List<RelayPort>();
        long relayDue = RelayDelayMs;
        Task<Offer> relayRequest;
        MusterException relayFailure;

        sealed class Offer
        {
            internal byte[] Ticket;
            // Tracker is null if the host can be reached only through a relay.
            internal IPEndPoint Listed, Tracker;
            internal List<IPEndPoint> Addresses;
            internal DnsEndPoint PingAddress;
            internal RelayPort Relay;
        }

        internal PlayerJoin(Tracker tracker, string game, string server, Socket socket)
        {
            this.tracker = tracker;
            this.socket = socket;
            this.game = game;
            this.server = server;
        }

        static bool IsTemporary(MusterException error) => error.IsFailureOfUrl || error.RetryAfter != null;

        internal async Task<Joined> RunAsync(CancellationToken cancel)
        {
            while (true)
            {
                try
                {
                    var limit = TimeSpan.FromMilliseconds(Math.Max(0, TimeoutMs + 1000 - clock.ElapsedMilliseconds));
                    var host = await PunchAsync(await tracker.Urls[0].WithinAsync(limit, FirstOfferAsync, cancel), cancel);
                    return host ?? throw new UnreachableException("the tracker cannot tell the host just now; try again");
                }
                catch (MusterException error) when (IsTemporary(error))
                {
                    var wait = error.RetryAfter ?? TimeSpan.FromSeconds(1);
                    if ((clock.Elapsed + wait).TotalMilliseconds + RoundMs >= TimeoutMs) throw;
                    await Task.Delay(wait, cancel);
                }
            }
        }

        // If the tracker refuses the direct way, the player and the host may have no IP version in common, so
        // this asks for a relay at once.
        async Task<Offer> FirstOfferAsync(CancellationToken cancel)
        {
            MusterException refusal;
            try { return await AskAsync(false, cancel); }
            catch (MusterException error) when (error.HasCode("not_joinable")) { refusal = error; }
            try { return await AskAsync(true, cancel); }
            catch (MusterException error) when (!IsTemporary(error)) { throw refusal; }
        }

        // The request must use the same IP family as the datagrams. A dual-mode socket tries IPv6 first.
        async Task<Offer> AskAsync(bool wantsRelay, CancellationToken cancel)
        {
            var family = Datagrams.OnlyFamily(socket);
            if (family != AddressFamily.Unspecified) return await AskOverAsync(family, wantsRelay, 3000, cancel);
            MusterException overIpv6;
            try { return await AskOverAsync(AddressFamily.InterNetworkV6, wantsRelay, 1500, cancel); }
            catch (MusterException error) when (error.IsFailureOfUrl || error.HasCode("not_joinable") || error.HasCode("relay_unavailable")) { overIpv6 = error; }
            // A player without IPv4 is better served by the tracker's own refusal than by a failure to connect.
            try { return await AskOverAsync(AddressFamily.InterNetwork, wantsRelay, 3000, cancel); }
            catch (MusterException error) when (error.IsFailureOfUrl && !overIpv6.IsFailureOfUrl) { throw overIpv6; }
        }

        async Task<Offer> AskOverAsync(AddressFamily family, bool wantsRelay, int timeoutMs, CancellationToken cancel)
        {
            var body = new JsonMembers { ["server"] = JsonText.Of(server), ["lan"] = JsonText.Of(Datagrams.Lan(Datagrams.Prepare(socket))) };
            if (wantsRelay) body["relay"] = JsonText.Of(true);
            var request = new ApiRequest("POST", ApiRequest.GamePath(game, "joins")) { Body = body, Family = family, Timeout = TimeSpan.FromMilliseconds(timeoutMs) };
            var offer = await request.SendAsync(tracker.Urls, answer => new Offer
            {
                Ticket = answer.Body["ticket"].Required.HexBytes,
                Listed = answer.Body["server"].Endpoint,
                Addresses = answer.Body["addresses"].Required.Items(item => item.Endpoint),
                PingAddress = answer.PingAddress ?? throw new FormatException("it names no UDP port"),
                Relay = RelayPort.In(answer.Body),
            }, cancel);
            if (offer.Relay == null || offer.Addresses.Count > 0)
                offer.Tracker = await Datagrams.ResolveAsync(offer.PingAddress, family) ?? throw new UnreachableException($"cannot find {offer.PingAddress.Host}");
            return offer;
        }

        // Returns the way by which the host answered, or null if the tracker says to request a new offer. This
        // polls the socket, because an asynchronous read that was still pending afterwards would take a
        // datagram meant for the game.
        async Task<Joined> PunchAsync(Offer offer, CancellationToken cancel)
        {
            var buffer = new byte[1500];
            long? passedOn = null;
            NoteRelay(offer);
            for (long round = 0, due = 0; clock.ElapsedMilliseconds < TimeoutMs; await Task.Delay(10, cancel))
            {
                await FollowRelayRequestAsync(cancel);
                if (clock.ElapsedMilliseconds >= due)
                {
                    due = clock.ElapsedMilliseconds + RoundMs;
                    Knock(offer, hasHostSent: clock.ElapsedMilliseconds - passedOn >= HostNoticeMs);
                    relays.ForEach(KnockThrough);
                    if (offer.Tracker != null && (round++ % 4 == 0 || passedOn == null)) Datagrams.Send(socket, offer.Ticket, offer.Tracker);
                }
                for (var count = 0; count < 64 && socket.Poll(0, SelectMode.SelectRead); count++)
                {
                    var from = socket.LocalEndPoint;
                    int kind;
                    try { kind = Datagrams.KindOf(buffer, socket.ReceiveFrom(buffer, ref from)); }
                    // A receive error only reports that an earlier datagram was not delivered.
                    catch (SocketException) { continue; }
                    var sender = Datagrams.Unmapped((IPEndPoint)from);
                    var isRelayed = relays.Any(relay => relay.Address.Equals(sender));
                    if (kind == 'h' && (isRelayed || offer.Addresses.Any(address => address.Address.Equals(sender.Address))))
                        return new Joined { Address = (IPEndPoint)from, IsRelayed = isRelayed };
                    if (!sender.Equals(offer.Tracker)) continue;
                    if (kind == PassedOn) passedOn = passedOn ?? clock.ElapsedMilliseconds;
                    if (kind == AskAgain && passedOn == null) return null;
                    if (kind == WrongIp) throw new BlockedException("your network sends TCP and UDP from different addresses; turn off any proxy or VPN, or try another network");
                }
            }
            throw new BlockedException(Failure(offer, isPassedOn: passedOn != null));
        }

        string Failure(Offer offer, bool isPassedOn)
        {
            if (offer.Tracker != null && !isPassedOn)
                return $"the tracker did not answer at {offer.Tracker}; allow UDP in your firewall, or try another network; if no player can "
                    + "join, the tracker's operator may need to set listen.public_ping_host";
            if (relays.Count > 0) return $"the host did not answer through the relay at {relays.Last().Address}: it has quit, or a firewall blocks that port";
            if (relayFailure != null) return $"the host did not answer directly, and there is no relay to use: {relayFailure.Message}";
            return "the host did not answer: it has quit, or its router or yours allows no direct connection; ask the host to forward "
                + $"UDP port {offer.Listed.Port}, let someone else host, or try another network";
        }

        // Starts a request for a relay if one is due, and takes its answer once that has come. It never waits.
        async Task FollowRelayRequestAsync(CancellationToken cancel)
        {
            if (relayRequest == null && clock.ElapsedMilliseconds >= relayDue) relayRequest = AskAsync(true, cancel);
            if (relayRequest?.IsCompleted != true) return;
            relayDue = clock.ElapsedMilliseconds + BetweenRelaysMs;
            try { NoteRelay(await relayRequest); }
            catch (MusterException error) when (IsTemporary(error)) { relayFailure = error; }
            // Another request would be refused too, as it is for a game without a relay.
            catch (MusterException) { relayDue = long.MaxValue; }
            relayRequest = null;
        }

        void NoteRelay(Offer offer)
        {
            if (offer.Relay == null) return;
            relayDue = clock.ElapsedMilliseconds + BetweenRelaysMs;
            relays.Add(offer.Relay);
            KnockThrough(offer.Relay);
        }

        void KnockThrough(RelayPort relay)
        {
            Datagrams.Send(socket, relay.Pass, relay.Address);
            Datagrams.Send(socket, Datagrams.Knock, relay.Address);
        }

        // Until the host has had time to send, a knock on its public IPv4 address has a TTL of 2, which opens
        // our router but does not reach the host's. If our datagram arrived first, some routers would treat it
        // as their own, and give the host a different outside port.
        void Knock(Offer offer, bool hasHostSent)
        {
            foreach (var address in offer.Addresses)
            {
                var isBehindNat = address.AddressFamily == AddressFamily.InterNetwork && address.Address.Equals(offer.Listed.Address);
                if (hasHostSent || !isBehindNat) { Datagrams.Send(socket, Datagrams.Knock, address); continue; }
                // Socket.Ttl would set only the IPv6 hop limit of a dual-mode socket.
                var usual = (int)socket.GetSocketOption(SocketOptionLevel.IP, SocketOptionName.IpTimeToLive);
                socket.SetSocketOption(SocketOptionLevel.IP, SocketOptionName.IpTimeToLive, 2);
                Datagrams.Send(socket, Datagrams.Knock, address);
                socket.SetSocketOption(SocketOptionLevel.IP, SocketOptionName.IpTimeToLive, usual);
            }
        }
    }

    /// <summary>The UDP messages and address helpers that hosts and players share.</summary>
    static class Datagrams
    {
        internal static readonly byte[] Hello = Encoding.ASCII.GetBytes("MSTRh"), Knock = Encoding.ASCII.GetBytes("MSTRk");
        internal static readonly AddressFamily[] Families = { AddressFamily.InterNetwork, AddressFamily.InterNetworkV6 };

        /// <summary>Returns the type byte of a Muster datagram ("MSTR" plus one byte), or -1 for any other
        /// datagram.</summary>
        internal static int KindOf(byte[] datagram, int length) => length == 5 && datagram.Take(4).SequenceEqual(Hello.Take(4)) ? datagram[4] : -1;

        /// <summary>Returns the one IP family that a socket carries, or Unspecified if it carries both or is
        /// null.</summary>
        internal static AddressFamily OnlyFamily(Socket socket)
        {
            var own = socket?.LocalEndPoint as IPEndPoint;
            var carriesBoth = own == null || (own.Address.Equals(IPAddress.IPv6Any) && socket.DualMode);
            return carriesBoth ? AddressFamily.Unspecified : Unmapped(own).AddressFamily;
        }

        /// <summary>Converts the form in which a dual-mode socket gives an IPv4 address to the usual one.</summary>
        internal static IPEndPoint Unmapped(IPEndPoint address) =>
            address.Address.IsIPv4MappedToIPv6 ? new IPEndPoint(address.Address.MapToIPv4(), address.Port) : address;

        /// <summary>Sends a datagram. A send error is ignored, and treated like a lost datagram.</summary>
        internal static void Send(Socket socket, byte[] datagram, IPEndPoint to)
        {
            var needsMapping = socket.AddressFamily == AddressFamily.InterNetworkV6 && to.AddressFamily == AddressFamily.InterNetwork;
            try { socket.SendTo(datagram, needsMapping ? new IPEndPoint(to.Address.MapToIPv6(), to.Port) : to); }
            catch (Exception error) when (error is SocketException || error is ObjectDisposedException || error is ArgumentException) { }
        }

        /// <summary>Sends one ping, and returns true if the tracker answers in time that the server is listed.
        /// Each ping uses a new socket, so that a late answer to an earlier one is not mistaken for it.</summary>
        internal static async Task<bool> PingAsync(WriteReply listed, CancellationToken stop)
        {
            if (listed.Tracker == null) return false;
            try
            {
                using (var socket = new Socket(listed.Tracker.AddressFamily, SocketType.Dgram, ProtocolType.Udp))
                {
                    socket.Connect(listed.Tracker);
                    socket.Send(listed.Ticket);
                    var limitMs = Math.Min(1000, listed.HeartbeatInterval.TotalMilliseconds / 2);
                    for (var waited = Stopwatch.StartNew(); !socket.Poll(0, SelectMode.SelectRead); await Task.Delay(20, stop))
                        if (waited.ElapsedMilliseconds > limitMs) return false;
                    var pong = new byte[64];
                    return KindOf(pong, socket.Receive(pong)) == 0;
                }
            }
            catch (SocketException) { return false; }
        }

        /// <summary>Returns the first address of <paramref name="named"/> in an IP family, or null if it has
        /// none.</summary>
        internal static async Task<IPEndPoint> ResolveAsync(DnsEndPoint named, AddressFamily family)
        {
            try
            {
                var ip = named == null ? null : Array.Find(await Dns.GetHostAddressesAsync(named.Host), found => found.AddressFamily == family);
                return ip == null ? null : new IPEndPoint(ip, named.Port);
            }
            catch (Exception error) when (error is SocketException || error is ArgumentException) { return null; }
        }

        /// <summary>Returns the address of the game's socket. On Windows this also turns off its ICMP error
        /// reports, or each of our datagrams that is not delivered would make the game's next read throw.</summary>
        internal static IPEndPoint Prepare(Socket socket)
        {
            const int ConnectionReset = -1744830452, NetworkReset = -1744830449;
            if (Environment.OSVersion.Platform == PlatformID.Win32NT)
                foreach (var report in new[] { ConnectionReset, NetworkReset }) socket.IOControl(report, new byte[4], null);
            return Unmapped((IPEndPoint)socket.LocalEndPoint ?? throw new ArgumentException("the socket must be bound"));
        }

        /// <summary>Returns the <c>IP:PORT</c> at which players behind the same router can reach a socket bound
        /// to <paramref name="own"/>, or null if it has no private IPv4 address.</summary>
        internal static string Lan(IPEndPoint own)
        {
            var address = own.Address.Equals(IPAddress.Any) || own.Address.Equals(IPAddress.IPv6Any) ? OnDefaultRoute() : own.Address;
            if (address?.AddressFamily != AddressFamily.InterNetwork) return null;
            var ip = address.GetAddressBytes();
            var isPrivate = ip[0] == 10 || (ip[0] == 172 && ip[1] / 16 == 1) || (ip[0] == 192 && ip[1] == 168) || (ip[0] == 100 && ip[1] / 64 == 1);
            return isPrivate ? new IPEndPoint(address, own.Port).ToString() : null;
        }

        // Connecting a UDP socket sends nothing, but makes the OS choose a route and a source address. The
        // destination is just an arbitrary address outside the local network.
        static IPAddress OnDefaultRoute()
        {
            try
            {
                using (var probe = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp))
                {
                    probe.Connect(IPAddress.Parse("192.0.2.1"), 9);
                    return ((IPEndPoint)probe.LocalEndPoint).Address;
                }
            }
            catch (SocketException) { return null; }
        }
    }

    /// <summary>A request that does not yet name its URL, so that it can be sent to one URL after another.</summary>
    sealed class ApiRequest
    {
        internal readonly string Method, Path;
        internal readonly Dictionary<string, string> Headers = new Dictionary<string, string>();
        internal JsonMembers Body;
        internal AddressFamily Family = AddressFamily.Unspecified;
        internal TimeSpan Timeout;

        internal ApiRequest(string method, string path)
        {
            Method = method;
            Path = path;
        }

        internal static string GamePath(string game, string rest) => $"/v1/games/{Uri.EscapeDataString(game)}/{rest}";

        /// <summary>Tries each URL in turn, until one gives a reply that <paramref name="read"/> accepts, or
        /// refuses the request. The URLs that have failed lately come last.</summary>
        internal async Task<T> SendAsync<T>(IEnumerable<TrackerUrl> urls, Func<Answer, T> read, CancellationToken cancel)
        {
            MusterException firstFailure = null;
            foreach (var url in urls.OrderBy(candidate => candidate.HasFailedLately(Family)).ToList())
            {
                try
                {
                    var result = await url.AskAsync(this, read, cancel);
                    url.NoteOutcome(Family, hasFailed: false);
                    return result;
                }
                catch (MusterException error)
                {
                    url.NoteOutcome(Family, error.IsFailureOfUrl);
                    if (!error.IsFailureOfUrl) throw;
                    firstFailure = firstFailure ?? error;
                }
            }
            throw firstFailure;
        }
    }

    /// <summary>A successful reply.</summary>
    sealed class Answer
    {
        internal JsonValue Body;
        internal int Status;
        internal TrackerUrl Url;
        /// <summary>Where the tracker takes datagrams, if the reply says so.</summary>
        internal DnsEndPoint PingAddress;
    }

    /// <summary>One of a client's URLs: whether it has failed lately, and how its replies become results.</summary>
    sealed class TrackerUrl
    {
        static readonly TimeSpan PassedOverFor = TimeSpan.FromMinutes(1), LongestRetryAfter = TimeSpan.FromMinutes(10);
        readonly Uri uri;
        readonly HttpClient http;
        // A URL may work over IPv4 and fail over IPv6, so each family has its own time since the last failure.
        readonly ConcurrentDictionary<AddressFamily, Stopwatch> sinceFailure = new ConcurrentDictionary<AddressFamily, Stopwatch>();
        readonly ConcurrentDictionary<AddressFamily, int> failures = new ConcurrentDictionary<AddressFamily, int>();

        internal TrackerUrl(Uri uri, HttpClient http)
        {
            this.uri = uri;
            this.http = http;
        }

        public override string ToString() => uri.AbsoluteUri.TrimEnd('/');

        internal bool HasLiteralIp => uri.HostNameType != UriHostNameType.Dns;

        internal bool HasFailedLately(AddressFamily family) => sinceFailure.TryGetValue(family, out var since) && since?.Elapsed < PassedOverFor;

        internal void NoteOutcome(AddressFamily family, bool hasFailed)
        {
            sinceFailure[family] = hasFailed ? Stopwatch.StartNew() : null;
            if (hasFailed) failures.AddOrUpdate(family, 1, (_, count) => (count + 1) % 1000000);
        }

        internal async Task<T> AskAsync<T>(ApiRequest request, Func<Answer, T> read, CancellationToken cancel)
        {
            using (var response = await OpenAsync(request, HttpCompletionOption.ResponseContentRead, cancel))
            {
                var text = await TextOfAsync(response, request.Timeout, cancel);
                return JsonValue.Read(text == "" ? "null" : text, json => read(new Answer
                {
                    Body = json, Status = (int)response.StatusCode, Url = this, PingAddress = PingAddress(response),
                }));
            }
        }

        /// <summary>Sends a request, and returns the reply if its status is 2xx. Any other status throws.</summary>
        internal async Task<HttpResponseMessage> OpenAsync(ApiRequest request, HttpCompletionOption until, CancellationToken cancel)
        {
            var response = await WithinAsync(request.Timeout, async late => await http.SendAsync(await ToHttpAsync(request), until, late), cancel);
            if (response.IsSuccessStatusCode) return response;
            using (response)
            {
                var text = await TextOfAsync(response, request.Timeout, cancel);
                MusterException error;
                try
                {
                    error = JsonValue.Read(text, json => new RefusedException(json["code"].Required.Text, json["detail"].Required.Text)
                    {
                        Claim = json["claim"].HexBytes, ShouldHost = json["host"].Flag == true, PingAddress = PingAddress(response),
                    });
                }
                catch (UnreachableException) { error = new UnreachableException($"{this} answered with status {(int)response.StatusCode}, and not as a tracker does"); }
                var wait = response.Headers.RetryAfter?.Delta;
                error.Status = (int)response.StatusCode;
                error.RetryAfter = wait > LongestRetryAfter ? LongestRetryAfter : wait;
                throw error;
            }
        }

        /// <summary>Runs the work with a timeout, and turns a timeout or network error into an
        /// UnreachableException. Work that ignores cancellation, such as reading a body, is not waited for
        /// after the timeout. It ends when the caller disposes the response.</summary>
        internal async Task<T> WithinAsync<T>(TimeSpan limit, Func<CancellationToken, Task<T>> work, CancellationToken cancel)
        {
            using (var late = CancellationTokenSource.CreateLinkedTokenSource(cancel))
            {
                try
                {
                    var working = work(late.Token);
                    if (await Task.WhenAny(working, Task.Delay(limit, late.Token)) == working) return await working;
                    throw new TimeoutException($"no answer within {limit.TotalSeconds} s");
                }
                catch (Exception cause) when (!(cause is MusterException))
                {
                    cancel.ThrowIfCancellationRequested();
                    throw new UnreachableException($"cannot reach {this}: {cause.GetBaseException().Message}", cause);
                }
                finally { late.Cancel(); }
            }
        }

        async Task<string> TextOfAsync(HttpResponseMessage response, TimeSpan limit, CancellationToken cancel) =>
            Encoding.UTF8.GetString(await WithinAsync(limit, _ => response.Content.ReadAsByteArrayAsync(), cancel));

        // HttpClient cannot be told which IP family to use. To choose one, the request's URL has an IP, and its
        // Host header has the name, which HttpClient then also uses to check the certificate.
        async Task<HttpRequestMessage> ToHttpAsync(ApiRequest request)
        {
            var ip = await ChooseIpAsync(request.Family);
            var root = ip == null ? uri : new UriBuilder(uri) { Host = ip.AddressFamily == AddressFamily.InterNetwork ? $"{ip}" : $"[{ip}]" }.Uri;
            var message = new HttpRequestMessage(new HttpMethod(request.Method), root.AbsoluteUri.TrimEnd('/') + request.Path);
            if (ip != null) message.Headers.Host = uri.IsDefaultPort ? uri.IdnHost : $"{uri.IdnHost}:{uri.Port}";
            foreach (var header in request.Headers) message.Headers.Add(header.Key, header.Value);
            if (request.Body != null) message.Content = new ByteArrayContent(Encoding.UTF8.GetBytes(request.Body.ToString()));
            return message;
        }

        // Returns null if every address of the name will do. Each failure moves on to the next address.
        async Task<IPAddress> ChooseIpAsync(AddressFamily family)
        {
            if (family == AddressFamily.Unspecified) return null;
            var all = await Dns.GetHostAddressesAsync(uri.DnsSafeHost);
            var own = all.Where(ip => ip.AddressFamily == family).OrderBy(ip => ip.ToString(), StringComparer.Ordinal).ToList();
            if (own.Count == 0) throw new UnreachableException($"{this} has no {(family == AddressFamily.InterNetwork ? "IPv4" : "IPv6")} address");
            return own.Count == all.Length ? null : own[failures.GetOrAdd(family, 0) % own.Count];
        }

        DnsEndPoint PingAddress(HttpResponseMessage response)
        {
            var host = Header(response, "Muster-Ping-Host") ?? uri.DnsSafeHost;
            return ushort.TryParse(Header(response, "Muster-Ping-Port"), out var port) ? new DnsEndPoint(host, port) : null;
        }

        static string Header(HttpResponseMessage response, string name) => response.Headers.Contains(name) ? response.Headers.GetValues(name).First() : null;
    }

    // .NET Standard 2.0's only JSON serializer fails on texts that any server can put in a list, and needs
    // reflection, which Unity's IL2CPP strips. The types below read and write JSON without it.

    /// <summary>The members of a JSON object. Each value is already JSON text, so values are easy to compare.</summary>
    sealed class JsonMembers : Dictionary<string, string>
    {
        internal JsonMembers Only(Func<KeyValuePair<string, string>, bool> isKept) => new JsonMembers().With(this.Where(isKept));

        internal JsonMembers With(IEnumerable<KeyValuePair<string, string>> later)
        {
            var merged = new JsonMembers();
            foreach (var member in this.Concat(later)) merged[member.Key] = member.Value;
            return merged;
        }

        public override string ToString() => "{" + string.Join(",", this.Select(member => JsonText.Of(member.Key) + ":" + member.Value)) + "}";
    }

    /// <summary>Writes values as JSON text. Null is written as an empty value, which clears a field.</summary>
    static class JsonText
    {
        internal static string Of(bool flag) => flag ? "true" : "false";
        internal static string Of(int number) => number.ToString(CultureInfo.InvariantCulture);
        internal static string Of(List<string> items) => "[" + string.Join(",", (items ?? new List<string>()).Select(Of)) + "]";

        internal static string Of(Dictionary<string, string> pairs)
        {
            var members = new JsonMembers();
            foreach (var pair in pairs ?? new Dictionary<string, string>()) members[pair.Key] = Of(pair.Value);
            return members.ToString();
        }

        internal static string Of(string text)
        {
            var json = new StringBuilder("\"");
            foreach (var c in text ?? "")
            {
                if (c < ' ') json.Append("\\u").Append(((int)c).ToString("x4"));
                else json.Append(c == '"' || c == '\\' ? "\\" : "").Append(c);
            }
            return json.Append('"').ToString();
        }
    }

    /// <summary>A parsed JSON value. A missing value reads as null or 0, and one of the wrong type throws
    /// FormatException.</summary>
    struct JsonValue
    {
        readonly object value;

        internal JsonValue(object value) { this.value = value; }

        /// <summary>Parses a reply and converts it. If either step fails, this throws UnreachableException.</summary>
        internal static T Read<T>(string text, Func<JsonValue, T> convert)
        {
            try { return convert(new JsonParser(text).ReadDocument()); }
            catch (Exception cause) when (cause is FormatException || cause is OverflowException || cause is ArgumentException)
            {
                throw new UnreachableException($"the reply is not a tracker's: {cause.Message}", cause);
            }
        }

        internal JsonValue this[string name] => Required.As<Dictionary<string, JsonValue>>().TryGetValue(name, out var member) ? member : default(JsonValue);
        internal bool IsMissing => value == null;
        internal JsonValue Required => value != null ? this : throw new FormatException("a value is missing");
        internal string Text => As<string>();
        internal double Number => OptionalNumber ?? 0;
        internal double? OptionalNumber => As<double?>();
        internal DateTimeOffset? Time => Text == null ? (DateTimeOffset?)null : DateTimeOffset.Parse(Text, CultureInfo.InvariantCulture);
        internal bool? Flag => As<bool?>();
        internal IPAddress Ip => IPAddress.Parse(Required.Text);
        internal IPEndPoint Endpoint => new IPEndPoint(this["ip"].Ip, (int)this["port"].Required.Number);
        internal List<T> Items<T>(Func<JsonValue, T> convert) => As<List<JsonValue>>()?.Select(convert).ToList();
        internal Dictionary<string, T> Members<T>(Func<JsonValue, T> convert) => As<Dictionary<string, JsonValue>>()?.ToDictionary(member => member.Key, member => convert(member.Value));

        internal byte[] HexBytes
        {
            get
            {
                var hex = Text;
                return hex == null ? null : Enumerable.Range(0, hex.Length / 2).Select(n => Convert.ToByte(hex.Substring(2 * n, 2), 16)).ToArray();
            }
        }

        T As<T>() => value == null || value is T ? (T)value : throw new FormatException("a value has the wrong type");
    }

    sealed class JsonParser
    {
        // Deeper nesting is refused, because it would overflow the stack.
        const int DeepestNesting = 32;
        readonly string text;
        int position;

        internal JsonParser(string text) { this.text = text; }

        internal JsonValue ReadDocument()
        {
            var value = ReadValue(0);
            SkipSpace();
            return position == text.Length ? value : throw Malformed();
        }

        JsonValue ReadValue(int depth)
        {
            if (depth > DeepestNesting) throw Malformed();
            if (Take("\"")) return new JsonValue(ReadRestOfString());
            if (Take("{"))
            {
                var members = new Dictionary<string, JsonValue>();
                ReadItems("}", () =>
                {
                    var name = Take("\"") ? ReadRestOfString() : throw Malformed();
                    members[name] = Take(":") ? ReadValue(depth + 1) : throw Malformed();
                });
                return new JsonValue(members);
            }
            if (Take("["))
            {
                var items = new List<JsonValue>();
                ReadItems("]", () => items.Add(ReadValue(depth + 1)));
                return new JsonValue(items);
            }
            if (Take("null")) return default(JsonValue);
            if (Take("true")) return new JsonValue(true);
            if (Take("false")) return new JsonValue(false);
            var start = position;
            while (position < text.Length && "+-.0123456789Ee".IndexOf(text[position]) >= 0) position++;
            var isNumber = double.TryParse(text.Substring(start, position - start), NumberStyles.Float, CultureInfo.InvariantCulture, out var number);
            return isNumber ? new JsonValue(number) : throw Malformed();
        }

        void ReadItems(string end, Action readItem)
        {
            if (Take(end)) return;
            do readItem(); while (Take(","));
            if (!Take(end)) throw Malformed();
        }

        string ReadRestOfString()
        {
            const string Escapes = "\"\\/bfnrt", Meanings = "\"\\/\b\f\n\r\t";
            var read = new StringBuilder();
            for (char c; (c = Next()) != '"';)
            {
                if (c != '\\') read.Append(c);
                else if ((c = Next()) == 'u') read.Append((char)Convert.ToUInt16(new string(new[] { Next(), Next(), Next(), Next() }), 16));
                else read.Append(Escapes.IndexOf(c) >= 0 ? Meanings[Escapes.IndexOf(c)] : throw Malformed());
            }
            return read.ToString();
        }

        char Next() => position < text.Length ? text[position++] : throw Malformed();

        // Skips white space, and then moves past `token` and returns true if that comes next.
        bool Take(string token)
        {
            SkipSpace();
            var isNext = string.CompareOrdinal(text, position, token, 0, token.Length) == 0;
            if (isNext) position += token.Length;
            return isNext;
        }

        void SkipSpace()
        {
            while (position < text.Length && " \t\r\n".IndexOf(text[position]) >= 0) position++;
        }

        FormatException Malformed() => new FormatException($"it is not JSON, at character {position}");
    }
}
