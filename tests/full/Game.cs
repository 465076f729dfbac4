// A test game that uses the C# client, and is run by the tests in `csharp`. Its arguments are the tracker's
// URLs, separated by commas, and a command. It prints one line for each event.

using System;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Security;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Godot;
using Muster;

static class Game
{
    static readonly Engine Engine = new Engine();

    // Exits as an engine does after its last frame, without waiting for any other thread.
    [DllImport("libc", EntryPoint = "_exit")]
    static extern void ExitAtOnce(int status);

    static void Main(string[] arguments)
    {
        Console.InputEncoding = Console.OutputEncoding = new UTF8Encoding(false);
        Type[] engineTypes = { typeof(Json), typeof(Error), typeof(HttpRequest) };
        if (typeof(Tracker).Assembly.GetTypes().Any(type => type.Namespace == "Muster" && !type.IsNested && !type.IsPublic) || engineTypes.Any(type => type.Namespace != "Godot"))
            throw new InvalidOperationException("an internal type is in the namespace that games use");
        // The tracker's certificate is self-signed, so only its name is checked.
        var handler = new HttpClientHandler { AutomaticDecompression = DecompressionMethods.GZip };
        handler.ServerCertificateCustomValidationCallback = (request, certificate, chain, errors) => !errors.HasFlag(SslPolicyErrors.RemoteCertificateNameMismatch);
        try { Engine.Run(() => Run(new Tracker(arguments[0].Split(','), handler), arguments[1], arguments.Skip(2).ToArray())); }
        catch (Exception error) when (error is MusterException || error is OperationCanceledException)
        {
            Console.WriteLine(Describe(error));
            ExitAtOnce(1);
        }
        ExitAtOnce(0);
    }

    static string Describe(Exception error)
    {
        var known = error as MusterException;
        var details = known?.Status == null ? "" : $" [{known.Status} {known.RetryAfter?.TotalSeconds}]";
        return $"{error.GetType().Name} {(error as RefusedException)?.Code}: {error.Message}{details}";
    }

    static async Task Run(Tracker tracker, string command, string[] words)
    {
        switch (command)
        {
            case "announce":
                await Announce(tracker.Announce("game", 7777, new Fields { Name = words[0], Tags = words.Skip(1).ToList() }));
                break;
            case "describe":
                await Announce(tracker.Announce("game", 7777, new Fields { Description = words[0] }));
                break;
            case "identify":
                var identified = tracker.Announce("game", int.Parse(words[0]), new Fields());
                identified.Identity = words[1];
                await Announce(identified);
                break;
            case "host":
                var listing = tracker.Announce("example", 7777, new Fields { Private = true });
                listing.GameSocket = Bind(7777, words);
                listing.Listed += (_, code) => Console.WriteLine("code " + code);
                await Task.WhenAny(listing.RunAsync(CancellationToken.None), Task.Run(() => Welcome(listing)));
                break;
            case "studio":
                var official = tracker.Announce("game", 7777, new Fields { MaxPlayers = 4 });
                official.PublisherToken = words[0];
                official.ServerIp = IPAddress.Parse(words[1]);
                var tokens = 0;
                official.AccountToken = _ => tokens++ == 0 ? throw new TimeoutException("the login is down") : Task.FromResult(words[2]);
                official.Reserved += (id, seats, note) => Say($"reserved {seats} {note}");
                await Announce(official);
                break;
            case "quick":
                var party = new Party { Seats = int.Parse(words[1]), Note = "é\"", Filters = { { "password", "false" } } };
                var held = await tracker.QuickPlayAsync(words[0], party, Bind(0, words));
                Console.WriteLine(held == null ? "host" : $"play at {held.Address} {held.IsRelayed}");
                if (words.Contains("release")) await tracker.ReleaseAsync(words[0], held.Id);
                break;
            case "play":
                await Play(tracker, words[0], Bind(0, words));
                break;
            case "list":
                var filters = new Filters();
                foreach (var pair in words.Select(word => word.Split('='))) filters.Add(pair[0], pair[1]);
                // The main thread is blocked here, so the call ends only if none of its work needs that thread.
                foreach (var server in tracker.ListAsync("game", filters).GetAwaiter().GetResult()) Console.WriteLine($"{server.Address} {server.Name}");
                break;
            case "lookup":
                foreach (var word in words)
                {
                    var found = await tracker.LookUpAsync("game", word);
                    Console.WriteLine(found == null ? "none" : $"{found.Description} {string.Join(",", found.Meta)}");
                }
                break;
            case "history":
                var own = await tracker.ServerHistoryAsync("game", words[0], "1h");
                var all = await tracker.GameHistoryAsync("game", "1y");
                Console.WriteLine(own == null ? "none" : $"{own.Uptime} {own.Peak} {own.Rank} {own.FirstSeen <= own.LastSeen} {own.Points[0].Players}");
                Console.WriteLine($"{all.Interval.TotalDays} {all.Points.Last().At.UtcDateTime.TimeOfDay.Ticks} {all.Points.Last().Servers > 0}");
                break;
            case "texts":
                foreach (var server in await tracker.ListAsync("game"))
                {
                    var whole = await tracker.LookUpAsync("game", server.Address.ToString());
                    var pairs = server.Meta.OrderBy(pair => Hex(pair.Key), StringComparer.Ordinal).SelectMany(pair => new[] { pair.Key, pair.Value });
                    var texts = new[] { server.Name, server.Map, whole.Description ?? "" }.Concat(server.Tags).Concat(whole.PlayerNames).Concat(pairs);
                    Console.WriteLine(string.Join(",", texts.Select(Hex)));
                }
                Console.WriteLine($"{(await tracker.FacetsAsync("game")).Count} facets");
                break;
            case "cancel":
                await tracker.ListAsync("game", null, new CancellationTokenSource(100).Token);
                break;
        }
    }

    static string Hex(string text) => BitConverter.ToString(Encoding.UTF8.GetBytes(text)).Replace("-", "").ToLowerInvariant();

    // The word "dual" asks for a socket as .NET makes it by default, which carries both IPv4 and IPv6.
    static Socket Bind(int port, string[] words)
    {
        var isDual = words.Contains("dual");
        var socket = isDual ? new Socket(SocketType.Dgram, ProtocolType.Udp) : new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
        socket.Bind(new IPEndPoint(isDual ? IPAddress.IPv6Any : IPAddress.Any, port));
        return socket;
    }

    // Keeps the server listed, and obeys one order from each line of standard input.
    static async Task Announce(Listing listing)
    {
        listing.Listed += (server, code) => Say($"listed {server.Name}" + (code == null ? "" : $" code {code}"));
        listing.Retrying += (error, wait) => Say($"waiting {(int)wait.TotalSeconds} after {Describe(error)}");
        listing.Rejected += error => Say($"rejected {Describe(error)}");
        listing.Checked += server => Say($"reachable {server.Reachable}");
        var stop = new CancellationTokenSource();
        var running = listing.RunAsync(stop.Token);
        while (true)
        {
            var reading = Task.Run(() => Console.ReadLine());
            if (await Task.WhenAny(running, reading) == running) await running;
            var order = (await reading).Split(new[] { ' ' }, 2);
            switch (order[0])
            {
                case "map": listing.Update(fields => fields.Map = order[1]); break;
                case "players": listing.Update(fields => fields.Players = int.Parse(order[1])); break;
                case "private": listing.Update(fields => fields.Private = true); break;
                case "draining": listing.Update(fields => fields.Draining = true); break;
                case "recode": listing.ReplaceJoinCode(); break;
                case "rotate":
                    listing.KeyRotation = TimeSpan.FromSeconds(1);
                    listing.Update(_ => { });
                    break;
                case "pause":
                    Say("paused");
                    Console.ReadLine();
                    break;
                case "quit":
                    stop.Cancel();
                    return;
            }
        }
    }

    static void Say(string line) => Console.WriteLine(Engine.IsMainThread ? line : "an event is not on the main thread");

    static async Task Play(Tracker tracker, string code, Socket socket)
    {
        var joined = await tracker.JoinServerAsync("example", code, socket);
        var host = joined.Address;
        socket.SendTo(Encoding.UTF8.GetBytes("may I play?"), host);
        var buffer = new byte[64];
        while (Encoding.UTF8.GetString(buffer, 0, socket.Receive(buffer)) != "welcome") { }
        Console.WriteLine($"{new IPEndPoint(host.Address.IsIPv4MappedToIPv6 ? host.Address.MapToIPv4() : host.Address, host.Port)} says welcome" + (joined.IsRelayed ? ", through a relay" : ""));
    }

    static void Welcome(Listing listing)
    {
        for (var buffer = new byte[1500]; ;)
        {
            var sender = listing.GameSocket.LocalEndPoint;
            var length = listing.GameSocket.ReceiveFrom(buffer, ref sender);
            if (!listing.Intercept(buffer, length, (IPEndPoint)sender)) listing.GameSocket.SendTo(Encoding.UTF8.GetBytes("welcome"), sender);
        }
    }
}
