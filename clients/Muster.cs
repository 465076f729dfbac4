// A client for a Muster tracker, in one file. It needs .NET Standard 2.0 and C# 7, and no packages.
// Licensed under MIT or Apache-2.0, at your option.

using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Runtime.Serialization;
using System.Runtime.Serialization.Json;
using System.Security.Cryptography;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

#pragma warning disable 649 // The serializer sets the fields of replies.

namespace Muster
{
    /// <summary>The base class of the errors that this client reports, other than cancellation.</summary>
    public abstract class MusterException : Exception
    {
        internal MusterException(string message, Exception cause = null) : base(message, cause) { }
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
        public readonly TimeSpan? RetryAfter;

        internal RefusedException(string code, string detail, TimeSpan? retryAfter) : base(detail)
        {
            Code = code;
            RetryAfter = retryAfter;
        }
    }

    /// <summary>The details that a server publishes about itself. A field that is null is not sent.</summary>
    [DataContract]
    public class Fields
    {
        [DataMember(Name = "name", EmitDefaultValue = false)] public string Name;
        [DataMember(Name = "map", EmitDefaultValue = false)] public string Map;
        [DataMember(Name = "mode", EmitDefaultValue = false)] public string Mode;
        [DataMember(Name = "version", EmitDefaultValue = false)] public string Version;
        [DataMember(Name = "players", EmitDefaultValue = false)] public int Players;
        [DataMember(Name = "max_players", EmitDefaultValue = false)] public int MaxPlayers;
        [DataMember(Name = "bots", EmitDefaultValue = false)] public int Bots;
        [DataMember(Name = "password", EmitDefaultValue = false)] public bool Password;
        [DataMember(Name = "meta", EmitDefaultValue = false)] public Dictionary<string, string> Meta;
        [DataMember(Name = "tags", EmitDefaultValue = false)] public List<string> Tags;
        /// <summary>Description, PlayerNames and Mods are the large fields. A look-up returns them, but a
        /// list does not.</summary>
        [DataMember(Name = "description", EmitDefaultValue = false)] public string Description;
        [DataMember(Name = "player_names", EmitDefaultValue = false)] public List<string> PlayerNames;
        [DataMember(Name = "mods", EmitDefaultValue = false)] public List<string> Mods;
        /// <summary>If true, the server is hidden from all lists, and can be found only by its join
        /// code.</summary>
        [DataMember(Name = "private", EmitDefaultValue = false)] public bool Private;
        [DataMember(Name = "joinable", EmitDefaultValue = false)] internal bool joinable;
        [DataMember(Name = "lan", EmitDefaultValue = false)] internal string lan;
        [DataMember(Name = "identity", EmitDefaultValue = false)] internal string identity;
    }

    /// <summary>A listed server.</summary>
    [DataContract]
    public sealed class Server : Fields
    {
        [DataMember] string ip;
        [DataMember] int port;
        /// <summary>The server's stable id, or null if it has none. The id stays the same when the address
        /// changes, so use it to save a favourite.</summary>
        [DataMember(Name = "id")] public string Id;
        [DataMember(Name = "publisher")] public string Publisher;
        [DataMember(Name = "country")] public string Country;
        [DataMember(Name = "reachable")] public bool? Reachable;

        public IPEndPoint Address => new IPEndPoint(IPAddress.Parse(ip), port);
        /// <summary>Whether the server accepts NAT hole punching. If so, reach it with
        /// <see cref="Tracker.JoinAsync"/>.</summary>
        public bool Joinable => joinable;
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

    /// <summary>A client for one tracker, at a URL such as <c>https://tracker.example.com:8443</c>. Create it
    /// once and reuse it. It may be used from any thread.</summary>
    public sealed class Tracker : IDisposable
    {
        const int RateLimitRetries = 5;
        const string PingPort = "Muster-Ping-Port";
        readonly HttpClient http;
        readonly string url;

        /// <summary>The timeout of each request.</summary>
        public TimeSpan Timeout = TimeSpan.FromSeconds(10);

        /// <summary>Creates a client. To trust a self-signed certificate, pass a handler that accepts
        /// it.</summary>
        public Tracker(string url, HttpMessageHandler handler = null)
        {
            this.url = new Uri(url).AbsoluteUri.TrimEnd('/');
            handler = handler ?? new HttpClientHandler { AutomaticDecompression = DecompressionMethods.GZip };
            http = new HttpClient(handler) { Timeout = System.Threading.Timeout.InfiniteTimeSpan };
            http.DefaultRequestHeaders.ExpectContinue = false;
        }

        public void Dispose() => http.Dispose();

        /// <summary>Returns every server that matches the filters. If the filters include a <c>limit</c>,
        /// this returns only that many.</summary>
        public async Task<List<Server>> ListAsync(string game, Filters filters = null, CancellationToken cancel = default(CancellationToken))
        {
            var pairs = (filters ?? new Filters()).ToList();
            var isOnePage = pairs.Any(pair => pair.StartsWith("limit=", StringComparison.Ordinal));
            var all = new List<Server>();
            for (var cursor = ""; cursor != null;)
            {
                var query = string.Join("&", pairs.Concat(new[] { "cursor=" + Uri.EscapeDataString(cursor) }));
                var page = await GetAsync(game, "servers?" + query, cancel);
                all.AddRange(page.servers);
                cursor = isOnePage ? null : page.next;
            }
            return all;
        }

        /// <summary>Finds one server by its id, join code or <c>IP:PORT</c>, or returns null if it is not
        /// listed. The result includes the large fields, which lists leave out.</summary>
        public async Task<Server> LookUpAsync(string game, string server, CancellationToken cancel = default(CancellationToken))
        {
            try { return (await GetAsync(game, "lookup/" + Uri.EscapeDataString(server), cancel)).server; }
            catch (RefusedException refusal) when (refusal.Code == "not_registered") { return null; }
        }

        /// <summary>Prepares to list the server that players join on <paramref name="port"/>.</summary>
        public Listing Announce(string game, int port, Fields fields) => new Listing(this, game, port, fields);

        /// <summary>Opens a path through NATs from the game's bound IPv4 socket to a joinable server, which
        /// is given by its id, join code or <c>IP:PORT</c>. Returns the address to connect to from that
        /// socket. Nothing else may use the socket until then. If the server cannot be reached, this fails
        /// within 10 s.</summary>
        public async Task<IPEndPoint> JoinAsync(string game, string server, Socket socket, CancellationToken cancel = default(CancellationToken))
        {
            var body = Json.Write(new JoinRequest { server = server, lan = Datagrams.Lan(socket) });
            Datagrams.IgnoreReports(socket);
            for (var clock = Stopwatch.StartNew(); ;)
            {
                try
                {
                    var limit = TimeSpan.FromMilliseconds(Math.Min(3000, 8000 - clock.ElapsedMilliseconds));
                    var offer = await WithinAsync(limit, late => AskForDatagramsAsync(Request(HttpMethod.Post, game, "joins", null, body), late), cancel);
                    var host = await Datagrams.PunchAsync(socket, offer, clock, cancel);
                    return host ?? throw new UnreachableException("the tracker cannot tell the host just now; try again");
                }
                catch (MusterException error) when (error is UnreachableException || (error as RefusedException)?.RetryAfter != null)
                {
                    var wait = (error as RefusedException)?.RetryAfter ?? TimeSpan.FromSeconds(1);
                    if (clock.Elapsed + wait > TimeSpan.FromSeconds(7)) throw;
                    await Task.Delay(wait, cancel);
                }
            }
        }

        async Task<Reply> GetAsync(string game, string path, CancellationToken cancel)
        {
            for (var retries = 0; ; retries++)
            {
                try { return await AskAsync(Request(HttpMethod.Get, game, path), Timeout, cancel); }
                catch (RefusedException refusal) when (refusal.Code == "rate_limited" && retries < RateLimitRetries)
                {
                    await Task.Delay(refusal.RetryAfter ?? TimeSpan.FromSeconds(1), cancel);
                }
            }
        }

        internal HttpRequestMessage Request(HttpMethod method, string game, string path, string key = null, byte[] body = null)
        {
            var request = new HttpRequestMessage(method, $"{url}/v1/games/{Uri.EscapeDataString(game)}/{path}");
            if (key != null) request.Headers.Add("Authorization", "Bearer " + key);
            if (body != null) request.Content = new ByteArrayContent(body);
            return request;
        }

        internal async Task<Reply> AskAsync(HttpRequestMessage request, TimeSpan limit, CancellationToken cancel)
        {
            using (var response = await OpenAsync(request, limit, cancel))
            {
                if (response.StatusCode == HttpStatusCode.NoContent) return null;
                var reply = Json.Read<Reply>(await WithinAsync(limit, _ => response.Content.ReadAsByteArrayAsync(), cancel));
                if (response.Headers.Contains(PingPort)) int.TryParse(response.Headers.GetValues(PingPort).First(), out reply.pingPort);
                return reply;
            }
        }

        /// <summary>Sends a request and returns as soon as the headers of a 2xx reply arrive, so that the
        /// caller can stream the body. Any other status throws.</summary>
        internal async Task<HttpResponseMessage> OpenAsync(HttpRequestMessage request, TimeSpan limit, CancellationToken cancel)
        {
            var response = await WithinAsync(limit, late => http.SendAsync(request, HttpCompletionOption.ResponseHeadersRead, late), cancel);
            if (response.IsSuccessStatusCode) return response;
            using (response)
            {
                var problem = Json.Read<Reply>(await WithinAsync(limit, _ => response.Content.ReadAsByteArrayAsync(), cancel));
                if (problem.code == null) throw new UnreachableException($"{url} answered with status {(int)response.StatusCode}");
                throw new RefusedException(problem.code, problem.detail, response.Headers.RetryAfter?.Delta);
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
                    throw new UnreachableException($"cannot reach {url}: {cause.GetBaseException().Message}", cause);
                }
                finally { late.Cancel(); }
            }
        }

        /// <summary>Sends a request. If the reply has a join ticket or a locate datagram, which must be sent
        /// to the tracker over UDP, this also resolves the tracker's UDP address into
        /// <c>reply.pings</c>.</summary>
        internal async Task<Reply> AskForDatagramsAsync(HttpRequestMessage request, CancellationToken cancel)
        {
            var reply = await AskAsync(request, Timeout, cancel);
            if ((reply.ticket ?? reply.locate) == null) return reply;
            var all = await WithinAsync(Timeout, _ => Dns.GetHostAddressesAsync(new Uri(url).DnsSafeHost), cancel);
            var ip = all.FirstOrDefault(address => address.AddressFamily == AddressFamily.InterNetwork);
            reply.pings = new IPEndPoint(ip ?? throw new BlockedException($"{url} has no IPv4 address"), reply.pingPort);
            return reply;
        }
    }

    /// <summary>Keeps one server listed. Set its options and event handlers before calling
    /// <see cref="RunAsync"/>.</summary>
    public sealed class Listing
    {
        static readonly string[] AboutFields = { "invalid", "too_large", "text_refused" };
        static readonly string[] PermanentCodes = { "game_refused", "tls_required", "not_found", "wrong_publisher", "publisher_required" };

        /// <summary>A secret of 16 to 256 characters, from which the tracker derives the server's id. If the
        /// game saves it to disk and reuses it, the server keeps its id and can register again at once after
        /// a crash. No two servers may share one.</summary>
        public string Identity = Secret();
        /// <summary>If set, the server is listed under the publisher that owns this token. Never ship the
        /// token to players.</summary>
        public string PublisherToken;
        /// <summary>The game's bound IPv4 socket. Set it to let players join even if the host's router
        /// forwards no port.</summary>
        public Socket GameSocket;

        /// <summary>Raised when the server is listed, for the first time or again. The second argument is the
        /// join code of a private or joinable server.</summary>
        public event Action<Server, string> Listed;
        /// <summary>Raised when a request has failed. The second argument is the delay before it is
        /// retried.</summary>
        public event Action<MusterException, TimeSpan> Retrying;
        /// <summary>Raised when the tracker refuses an update. The listed fields keep their old
        /// values.</summary>
        public event Action<RefusedException> Rejected;

        readonly Tracker tracker;
        readonly string game, path, key = Secret();
        readonly SemaphoreSlim changed = new SemaphoreSlim(0);
        readonly ConcurrentDictionary<IPAddress, DateTime> introduced = new ConcurrentDictionary<IPAddress, DateTime>();
        readonly Random random = new Random(Guid.NewGuid().GetHashCode());
        Fields fields;
        CancellationTokenSource waiting;
        volatile bool wantsNewCode;

        internal Listing(Tracker tracker, string game, int port, Fields fields)
        {
            this.tracker = tracker;
            this.game = game;
            this.fields = Json.Read<Fields>(Json.Write(fields));
            path = "servers/" + port;
        }

        /// <summary>Changes the server's fields. This never waits for the network, so a game may call it
        /// every frame. Changes are sent at most five times a second.</summary>
        public void Update(Action<Fields> change)
        {
            lock (changed)
            {
                change(fields);
                if (changed.CurrentCount == 0) changed.Release();
            }
        }

        /// <summary>Asks the tracker for a new join code, which makes the old one stop working. The new code
        /// arrives with the <see cref="Listed"/> event.</summary>
        public void ReplaceJoinCode() => Update(_ => wantsNewCode = true);

        /// <summary>Returns true if a datagram received on <see cref="GameSocket"/> belongs to Muster, in
        /// which case the game should ignore it. If it comes from a player who is trying to join, this also
        /// sends the reply.</summary>
        public bool Intercept(byte[] datagram, int length, IPEndPoint sender)
        {
            var kind = Datagrams.KindOf(datagram, length);
            // Answer only IPs that the tracker has verified and introduced, so that a forged source address
            // cannot make the host send to a third party.
            if (kind == 'k' && introduced.TryGetValue(sender.Address, out var until) && DateTime.UtcNow < until)
                Datagrams.Send(GameSocket, Datagrams.Hello, sender);
            return kind >= 0;
        }

        /// <summary>Keeps the server listed until the token is cancelled, and then unlists it and returns.
        /// This throws only if the tracker will never accept this server.</summary>
        public async Task RunAsync(CancellationToken stop)
        {
            try { await StayListedAsync(stop); }
            catch (OperationCanceledException) when (stop.IsCancellationRequested) { }
            finally
            {
                waiting?.Cancel();
                try { await tracker.AskAsync(tracker.Request(HttpMethod.Delete, game, path, key), tracker.Timeout, CancellationToken.None); }
                catch (MusterException) { /* The listing will expire by itself. */ }
            }
        }

        // Sends a PUT with all fields on every change and every heartbeat. A PUT registers, updates or renews
        // as needed, so it also restores a listing that the tracker has lost.
        async Task StayListedAsync(CancellationToken stop)
        {
            byte[] accepted = null;
            string registration = null;
            for (var failures = 0; ;)
            {
                var body = Snapshot();
                try
                {
                    var request = tracker.Request(HttpMethod.Put, game, path, key, body);
                    if (PublisherToken != null) request.Headers.Add("Muster-Publisher", PublisherToken);
                    var reply = await tracker.AskForDatagramsAsync(request, stop);
                    if (wantsNewCode)
                    {
                        var patch = tracker.Request(new HttpMethod("PATCH"), game, path, key, Encoding.UTF8.GetBytes("{\"new_join_code\":true}"));
                        reply.join_code = (await tracker.AskAsync(patch, tracker.Timeout, stop)).join_code;
                        wantsNewCode = false;
                    }
                    // The locate datagram shows the tracker the game socket's outside port. It is sent twice
                    // because a loss cannot be detected here: the tracker's answer goes to the game.
                    for (var copy = 0; copy < 2 && reply.locate != null; copy++) Datagrams.Send(GameSocket, Datagrams.FromHex(reply.locate), reply.pings);
                    if (reply.ping + reply.join_code != registration)
                    {
                        // The stream of joins belongs to one registration, so open a new one.
                        waiting?.Cancel();
                        waiting = new CancellationTokenSource();
                        if (GameSocket != null) _ = WaitForPlayersAsync(waiting.Token);
                        Listed?.Invoke(reply.server, reply.join_code);
                    }
                    // Every PUT contains all the fields, so the next one resends those that the tracker left
                    // out.
                    if (reply.left_out != null) Rejected?.Invoke(new RefusedException("full", $"the tracker has no room for {string.Join(", ", reply.left_out)}; it will be sent again", null));
                    accepted = body;
                    registration = reply.ping + reply.join_code;
                    failures = 0;
                    await Task.Delay(200, stop);
                    // Repeat at least every 20 s, because routers drop a NAT mapping that is idle for 30 s.
                    await changed.WaitAsync(TimeSpan.FromSeconds(Math.Min(reply.heartbeat_interval, 20)), stop);
                }
                catch (RefusedException refusal) when (AboutFields.Contains(refusal.Code) && accepted?.SequenceEqual(body) == false)
                {
                    // Go back to the last accepted fields, unless the game has changed them again since the
                    // refused request was built.
                    lock (changed) fields = Json.Write(fields).SequenceEqual(body) ? Json.Read<Fields>(accepted) : fields;
                    Rejected?.Invoke(refusal);
                }
                catch (MusterException error) when (accepted != null || !AboutFields.Concat(PermanentCodes).Contains((error as RefusedException)?.Code))
                {
                    registration = null;
                    await BackOffAsync(error, failures++, stop);
                }
            }
        }

        byte[] Snapshot()
        {
            lock (changed)
            {
                fields.identity = Identity;
                fields.joinable = GameSocket != null;
                fields.lan = GameSocket == null ? null : Datagrams.Lan(GameSocket);
                return Json.Write(fields);
            }
        }

        // Waits before a retry, with exponential backoff. Without the random jitter, all servers would retry
        // at the same instant after an outage.
        Task BackOffAsync(MusterException error, int failures, CancellationToken stop)
        {
            double seconds;
            lock (random) seconds = Math.Min(15, 0.5 * Math.Pow(2, failures)) * (1 + random.NextDouble()) / 2;
            var wait = ((error as RefusedException)?.RetryAfter ?? TimeSpan.Zero) + TimeSpan.FromSeconds(seconds);
            Retrying?.Invoke(error, wait);
            return Task.Delay(wait, stop);
        }

        async Task WaitForPlayersAsync(CancellationToken stop)
        {
            Datagrams.IgnoreReports(GameSocket);
            for (var failures = 0; !stop.IsCancellationRequested;)
            {
                try
                {
                    using (var response = await tracker.OpenAsync(tracker.Request(HttpMethod.Get, game, path + "/joins", key), tracker.Timeout, stop))
                    {
                        var stream = new StreamReader(await response.Content.ReadAsStreamAsync());
                        for (failures = 0; ;)
                        {
                            var line = await tracker.WithinAsync(TimeSpan.FromSeconds(25), _ => stream.ReadLineAsync(), stop)
                                ?? throw new UnreachableException("the stream of joins has ended");
                            if (line.StartsWith("data:", StringComparison.Ordinal))
                                Greet(Json.Read<Reply>(Encoding.UTF8.GetBytes(line.Substring(5))).Addresses);
                        }
                    }
                }
                catch (MusterException error) { await Task.WhenAny(BackOffAsync(error, failures++, stop)); }
                catch (OperationCanceledException) { }
            }
        }

        // Records a player's addresses as introduced for 30 s, and sends Hello to them five times. Those
        // datagrams open the host's router for the player.
        async void Greet(List<IPEndPoint> player)
        {
            foreach (var old in introduced.Where(entry => entry.Value < DateTime.UtcNow)) introduced.TryRemove(old.Key, out DateTime _);
            player.ForEach(address => introduced[address.Address] = DateTime.UtcNow.AddSeconds(30));
            for (var round = 0; round < 5; round++, await Task.Delay(100))
                player.ForEach(address => Datagrams.Send(GameSocket, Datagrams.Hello, address));
        }

        static string Secret()
        {
            var bytes = new byte[24];
            using (var source = RandomNumberGenerator.Create()) source.GetBytes(bytes);
            return Convert.ToBase64String(bytes);
        }
    }

    static class Datagrams
    {
        internal static readonly byte[] Hello = Encoding.ASCII.GetBytes("MSTRh"), Knock = Encoding.ASCII.GetBytes("MSTRk");
        const int PassedOn = 0, AskAgain = 1, WrongIp = 2;

        /// <summary>Returns the type byte of a Muster datagram ("MSTR" plus one byte), or -1 for any other
        /// datagram.</summary>
        internal static int KindOf(byte[] datagram, int length) => length == 5 && datagram.Take(4).SequenceEqual(Hello.Take(4)) ? datagram[4] : -1;

        internal static byte[] FromHex(string hex) =>
            Enumerable.Range(0, hex.Length / 2).Select(n => Convert.ToByte(hex.Substring(2 * n, 2), 16)).ToArray();

        /// <summary>Sends a datagram. A send error is ignored, and treated like a lost datagram.</summary>
        internal static void Send(Socket socket, byte[] datagram, IPEndPoint to)
        {
            try { socket.SendTo(datagram, to); }
            catch (Exception error) when (error is SocketException || error is ObjectDisposedException) { }
        }

        /// <summary>Turns off ICMP error reports for the socket on Windows. Otherwise each of our datagrams
        /// that is not delivered would make the game's next read throw.</summary>
        internal static void IgnoreReports(Socket socket)
        {
            const int ConnectionReset = -1744830452, NetworkReset = -1744830449;
            if (Environment.OSVersion.Platform != PlatformID.Win32NT) return;
            foreach (var report in new[] { ConnectionReset, NetworkReset }) socket.IOControl(report, new byte[4], null);
        }

        /// <summary>Returns the <c>IP:PORT</c> at which players behind the same router can reach the socket,
        /// or null if it has no private address.</summary>
        internal static string Lan(Socket socket)
        {
            var own = (IPEndPoint)socket.LocalEndPoint ?? throw new ArgumentException("the socket must be bound");
            using (var probe = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp))
            {
                // Connecting a UDP socket sends nothing, but makes the OS choose a route and a source
                // address. The destination is just an arbitrary address outside the local network.
                try { probe.Connect(IPAddress.Parse("192.0.2.1"), 9); }
                catch (SocketException) { return null; }
                var address = own.Address.Equals(IPAddress.Any) ? ((IPEndPoint)probe.LocalEndPoint).Address : own.Address;
                var ip = address.GetAddressBytes();
                var isPrivate = ip[0] == 10 || (ip[0] == 172 && ip[1] / 16 == 1) || (ip[0] == 192 && ip[1] == 168);
                return isPrivate ? $"{address}:{own.Port}" : null;
            }
        }

        /// <summary>The player's side of hole punching. Returns the address from which the host answered, or
        /// null if the tracker says to request a new offer. This polls the socket, because an asynchronous
        /// read that was still pending afterwards would take a datagram meant for the game.</summary>
        internal static async Task<IPEndPoint> PunchAsync(Socket socket, Reply offer, Stopwatch clock, CancellationToken cancel)
        {
            var host = offer.Addresses;
            var tracker = offer.pings;
            var buffer = new byte[1500];
            long? passedOn = null;
            for (long round = 0, due = 0; clock.ElapsedMilliseconds < 8000; await Task.Delay(10, cancel))
            {
                if (clock.ElapsedMilliseconds >= due)
                {
                    due = clock.ElapsedMilliseconds + 250;
                    var usual = socket.Ttl;
                    foreach (var address in host)
                    {
                        // Until the host has had time to send, use a TTL of 2, which opens our router but
                        // does not reach the host's. If our datagram arrived first, some routers would treat
                        // it as their own, and give the host a different outside port.
                        var mayArrive = clock.ElapsedMilliseconds - passedOn >= 1200 || !address.Address.Equals(host[0].Address);
                        socket.Ttl = mayArrive ? usual : (short)2;
                        Send(socket, Knock, address);
                    }
                    socket.Ttl = usual;
                    if (round++ % 4 == 0 || passedOn == null) Send(socket, FromHex(offer.ticket), tracker);
                }
                for (var count = 0; count < 64 && socket.Poll(0, SelectMode.SelectRead); count++)
                {
                    EndPoint from = new IPEndPoint(IPAddress.Any, 0);
                    int kind;
                    try { kind = KindOf(buffer, socket.ReceiveFrom(buffer, ref from)); }
                    // A receive error only reports that an earlier datagram was not delivered.
                    catch (SocketException) { continue; }
                    var sender = (IPEndPoint)from;
                    if (kind == 'h' && host.Any(address => address.Address.Equals(sender.Address))) return sender;
                    if (!sender.Equals(tracker)) continue;
                    if (kind == PassedOn) passedOn = passedOn ?? clock.ElapsedMilliseconds;
                    if (kind == AskAgain && passedOn == null) return null;
                    if (kind == WrongIp) throw new BlockedException("your network sends TCP and UDP from different addresses; turn off any proxy or VPN, or try another network");
                }
            }
            throw new BlockedException(passedOn == null
                ? $"the tracker did not answer at {tracker}; allow UDP in your firewall, or try another network"
                : "the host did not answer: it has quit, or its router or yours allows no direct connection; ask the host to forward "
                    + $"UDP port {host[0].Port}, let someone else host, or try another network");
        }
    }

    [DataContract]
    sealed class JoinRequest
    {
        [DataMember] internal string server, lan;
    }

    /// <summary>One type for parsing all of the tracker's replies and events. Each uses only some of the
    /// members.</summary>
    [DataContract]
    sealed class Reply
    {
        [DataMember] internal string code, detail, next, ping, locate, join_code, ticket;
        [DataMember] internal double heartbeat_interval;
        [DataMember] internal List<string> left_out;
        [DataMember] internal Server server;
        [DataMember] internal List<Server> servers;
        [DataMember] List<Server> addresses;
        internal int pingPort;
        internal IPEndPoint pings;

        internal List<IPEndPoint> Addresses => addresses?.ConvertAll(item => item.Address) ?? new List<IPEndPoint>();
    }

    static class Json
    {
        static DataContractJsonSerializer For<T>() =>
            new DataContractJsonSerializer(typeof(T), new DataContractJsonSerializerSettings { UseSimpleDictionaryFormat = true });

        internal static byte[] Write<T>(T value)
        {
            var bytes = new MemoryStream();
            For<T>().WriteObject(bytes, value);
            return bytes.ToArray();
        }

        internal static T Read<T>(byte[] bytes)
        {
            // Any server can put text in a list that makes DataContractJsonSerializer fail: U+FFFE, U+FFFF,
            // or a first key named "__type", which it reads as a type hint. Replace or escape these before
            // parsing.
            var text = Encoding.UTF8.GetString(bytes).Replace('\uFFFE', '\uFFFD').Replace('\uFFFF', '\uFFFD').Replace("{\"__type\":", "{\"\\u005f_type\":");
            try { return (T)For<T>().ReadObject(new MemoryStream(Encoding.UTF8.GetBytes(text))); }
            catch (Exception cause) when (cause is SerializationException || cause is System.Xml.XmlException)
            {
                throw new UnreachableException("the reply is not a tracker's", cause);
            }
        }
    }
}
